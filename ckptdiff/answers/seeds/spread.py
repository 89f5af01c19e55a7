"""Each cohort's spread across seeds, in a sentence or two."""

from ckptdiff.answers.seeds.pairs import CKA_NAMES, DISAGREEMENT_NAMES, apart_sentences, pair_samples
from ckptdiff.answers.seeds.samples import Sample
from ckptdiff.derive.session import Row, Session
from ckptdiff.sorting import by_value, natural
from ckptdiff.wording import counted, percent, shown, some

# Which runs each source of noise sets apart.
SOURCES = {
    "nondeterminism": "between reruns",
    "data order": "with the data in another order",
    "initialisation": "from another start",
}
SPREAD = """
select cohort, step, metric, n_runs, mean, std, is_estimate, diverged, since_step, n_pairs from model_spread
where metric in ('drift', 'distance') and n_runs + n_diverged > 1
qualify max((n_runs + n_diverged, step)) over (partition by cohort, step)
    = max((n_runs + n_diverged, step)) over (partition by cohort)"""
NOISE = """
select cohort, step, source, distance from noise_sources where name = '*'
qualify step = max(step) over (partition by cohort)"""
ONE_START = "select distinct cohort from seed_groups where varies_in = 'data order'"


def spread_sentences(session: Session) -> dict[str, list[str]]:
    """By cohort, for those with two seeds."""
    spread, noise = session.grouped("cohort", SPREAD), session.grouped("cohort", NOISE)
    one_start = {row["cohort"] for row in session.rows(ONE_START)}
    steps = {cohort: rows[0]["step"] for cohort, rows in spread.items()}
    of_pairs = pair_samples(session, None, steps)
    alike, differing = (of_pairs.get(one) or of_pairs.get(other, {}) for one, other in (CKA_NAMES, DISAGREEMENT_NAMES))
    sentences = {}
    for cohort in sorted(spread, key=by_value):
        sentences[cohort] = [
            _of_seeds(sorted(spread[cohort], key=lambda row: row["metric"], reverse=True), cohort in one_start)
        ]
        if (sample := differing.get(cohort)) and sample.mean is not None:
            sentences[cohort].append(
                f"At step {sample.step}, two differ in {percent(sample.mean)} of their predictions."
            )
        if cohort in alike:
            sentences[cohort] += [
                _of_likeness(alike[cohort], cohort in one_start),
                *apart_sentences({cohort: alike[cohort]}),
            ]
        if len(noise[cohort]) > 1:
            rows = sorted(noise[cohort], key=lambda row: list(SOURCES).index(row["source"]))
            parts = ", ".join(f"{shown(row['distance'], 3)} {SOURCES[row['source']]}" for row in rows)
            sentences[cohort].append(f"The distance at step {rows[0]['step']} is {parts}.")
    return sentences


def _of_seeds(rows: list[Row], has_one_start: bool) -> str:
    first, n = rows[0], max(row["n_runs"] for row in rows)
    whose = ("" if first["cohort"] == "all" else f" of {first['cohort']}") + (
        " from one start" if has_one_start else ""
    )
    parts = [_figure(row, n) for row in rows if row["n_runs"]]
    sentence = f"Across {counted(n, 'seed')}{whose}, at step {first['step']}: {', '.join(parts) or 'nothing is finite'}"
    sentence += " (mean ± standard deviation)." if any(row["std"] is not None for row in rows) else "."
    diverged = sorted({run for row in rows for run in row["diverged"]}, key=natural)
    return f"{sentence} Diverged, and left out: {some(diverged)}." if diverged else sentence


def _of_likeness(sample: Sample, has_one_start: bool) -> str:
    figure = f"{sample.mean:z.2f}" + ("" if sample.std is None else f" ± {sample.std:.2f}")
    meaning = "one start alone gives 1" if has_one_start else "0 is unrelated, 1 the same but for the order of units"
    return f"Their weights' cka at step {sample.step} is {figure} ({meaning})."


def _figure(row: Row, n_seeds: int) -> str:
    words = f"{'drift' if row['metric'] == 'drift' else 'distance between seeds'} {shown(row['mean'], 3)}"
    if row["std"] is not None:
        words += f" ± {shown(row['std'], 2)}"
    if row["since_step"]:
        words += f" since step {row['since_step']}"
    if row["metric"] == "distance" and row["n_pairs"] < n_seeds * (n_seeds - 1) // 2:
        words += f" in the {counted(row['n_pairs'], 'pair')} measured"
    elif row["n_runs"] < n_seeds:
        words += f" in {row['n_runs']} of them"
    return f"{words} (estimated)" if row["is_estimate"] else words

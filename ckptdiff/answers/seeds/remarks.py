"""What stands out among the seeds of a table: the oddest, what goes with a metric, and runs that a rule faulted."""

import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ckptdiff.answers.seeds.samples import Sample
from ckptdiff.derive.session import Row, Session
from ckptdiff.sorting import natural
from ckptdiff.wording import NAMES_SHOWN, shown, some

JUDGED = """
with judged as (
    select unnest($cohort::varchar[]) as cohort, unnest($metric::varchar[]) as metric, unnest($run::varchar[]) as run,
        unnest($value::double[]) as value, generate_subscripts($run::varchar[], 1) as place
)
"""
ODDEST = JUDGED + "from oddest_seeds('judged')"
ASSOCIATIONS = JUDGED + "from associations('judged', $step) order by family, p, q, statistic"
# The last checkpoint, up to the metric's step, that most seeds saved.
SAVED = (
    "select step from counted where step <= $step group by step order by least(count(*), $most) desc, step desc limit 1"
)
WARNED = "select run, kind, min(step) as step from findings where severity <> 'note' group by all"
USED = """
select metric, cohort, step, run from model_values
where metric in (select unnest($metrics)) and run in (select unnest($runs)) and not is_diverged"""


def oddest_sentences(session: Session, samples: Mapping[str, Sequence[Sample]]) -> Iterator[str]:
    """By the others' range: a count of standard deviations, from as few as two values, would only alarm."""
    found = session.grouped("cohort", ODDEST, _judged(each for of_cohort in samples.values() for each in of_cohort))
    for row in (row for cohort in samples for row in found[cohort]):
        whose = f" of {row['cohort']}" if len(samples) > 1 else ""
        ends = " to ".join(dict.fromkeys(shown(row[end], 4) for end in ("low", "high")))
        chance = f"With {row['n']} seeds, that cannot be told from chance."
        if row["is_shown"]:
            chance = (
                f"That is more than chance explains (p = {shown(row['p'], 2)}, corrected for {row['n_tried']} tries)."
            )
        its = f"Its {row['metric']} is {shown(row['value'], 4)}, and the others have {ends}."
        yield f"Oddest seed{whose}: {row['run']}. {its} {chance}"


def association_sentences(session: Session, samples: Mapping[str, Sample]) -> Iterator[str]:
    at = statistics.mode(sorted((sample.step for sample in samples.values()), reverse=True))
    alike = [sample for sample in samples.values() if sample.step == at]
    metric, n_seeds = alike[0].metric, sum(len(sample.values) for sample in alike)
    found: Mapping[str, list[Row]] = {}
    for saved in [] if metric.endswith(" by epoch") else session.rows(SAVED, {"step": at, "most": n_seeds // 2 + 1}):
        found = session.grouped("family", ASSOCIATIONS, _judged(alike) | saved)
        yield from (_association(metric, family, saved["step"], rows) for family, rows in found.items())
    if untested := [family for family in ("seeds", "settings")[: len(samples)] if family not in found]:
        yield (
            f"Not tested among the {' or '.join(untested)}: whether a statistic of the weights or the optimizer goes "
            f"with {metric}. That needs four of them, each with a checkpoint at or before its step."
        )


def warned_sentences(session: Session, figures: Collection[tuple[str, str, int]]) -> Iterator[str]:
    """Each figure is a metric, a cohort and a step."""
    if not figures or not (findings := session.rows(WARNED)):
        return
    params = {"metrics": sorted({metric for metric, _, _ in figures}), "runs": sorted({row["run"] for row in findings})}
    used = {run for *figure, run in session.tuples(USED, params) if tuple(figure) in figures}
    if named := [f"{row['run']} ({row['kind']} at step {row['step']})" for row in findings if row["run"] in used]:
        yield f"Counted in spite of a finding, which `ckptdiff check` explains: {some(sorted(named, key=natural))}."


def _judged(samples: Iterable[Sample]) -> Row:
    rows = [(sample.cohort, sample.metric, *seed) for sample in samples for seed in sample.values.items()]
    return {column: [row[at] for row in rows] for at, column in enumerate(("cohort", "metric", "run", "value"))}


def _association(metric: str, family: str, step: int, rows: Sequence[Row]) -> str:
    n_shown, among = sum(row["is_shown"] for row in rows), f"Among {max(row['n'] for row in rows)} {family}"
    tried = f"{len(rows)} statistics of the weights and the optimizer at step {step}, with q corrected for their number"
    named = [f"{row['statistic']} (r = {row['r']:.2f}, q = {shown(row['q'], 2)})" for row in rows[:NAMES_SHOWN]]
    if not n_shown:
        return f"{among}, {metric} is not shown to go with any of {tried}. The closest: {named[0]}."
    closest = "; ".join(named[:n_shown])
    return f"{among}, {metric} goes with {n_shown} of {tried}. The closest: {closest}. That shows no cause."

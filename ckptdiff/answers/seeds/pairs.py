"""What is measured between two seeds, for the table of seeds: their weights' `cka`, and their `disagreement`."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ckptdiff.answers.seeds.samples import Sample
from ckptdiff.derive.session import Row, Session
from ckptdiff.sorting import natural
from ckptdiff.wording import percent

# Each has its second name where a logged metric has the first.
CKA_NAMES, DISAGREEMENT_NAMES = ("cka", "weights/cka"), ("disagreement", "seeds/disagreement")
ANY = "select 1 from similarity union all select 1 from stored('disagreements') limit 1"
FEWEST_FOR_AN_ODD_ONE = 4
CLEAR_GAP = 0.2
PAIRS = """
select a.cohort, a.step, metric, run_a, run_b, value from pair_values
inner join counted as a on a.run = run_a and a.step = pair_values.step
inner join counted as b on b.run = run_b and b.step = pair_values.step and b.cohort = a.cohort
where metric <> 'distance' and name = '*' and not a.is_diverged and not b.is_diverged"""
JOINT = "\0"  # between the two runs of a key


def pair_samples(session: Session, step: int | None, usual: Mapping[str, int]) -> dict[str, dict[str, Sample]]:
    """By metric and cohort. With no `step`, it is the cohort's `usual` one if that was measured, or else its last."""
    found: dict[tuple[str, str], dict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in session.rows(PAIRS) if session.rows(ANY) else ():
        if step in (None, row["step"]):
            found[row["metric"], row["cohort"]][row["step"]].append(row)
    samples: dict[str, dict[str, Sample]] = defaultdict(dict)
    for (metric, cohort), by_step in found.items():
        at = usual[cohort] if usual.get(cohort) in by_step else max(by_step)
        samples[metric][cohort] = Sample(
            cohort=cohort,
            metric=metric,
            step=at,
            since_step=None,
            values={row["run_a"] + JOINT + row["run_b"]: row["value"] for row in by_step[at]},
            diverged=[],
            absent=[],
            is_estimate=False,
            last_step=max(by_step),
            seeds=frozenset(row[side] for row in by_step[at] for side in ("run_a", "run_b")),
        )
    return dict(samples)


def disagreement_sentence(samples: Mapping[str, Sample]) -> str:
    means = [statistics.fmean(sample.values.values()) for sample in samples.values()]
    span = " to ".join(dict.fromkeys(percent(end(means)) for end in (min, max)))
    return f"Two seeds of {'one' if means[1:] else 'the'} cohort differ in {span} of their predictions, on average."


def apart_sentences(samples: Mapping[str, Sample]) -> Iterator[str]:
    """A seed that is clearly less like each of the others than any two of those are like each other."""
    for sample in samples.values():
        is_complete = 2 * len(sample.values) == sample.n * (sample.n - 1)
        for seed in sorted(sample.seeds, key=natural) if is_complete and sample.n >= FEWEST_FOR_AN_ODD_ONE else ():
            own = [value for pair, value in sample.values.items() if seed in pair.split(JOINT)]
            rest = [value for pair, value in sample.values.items() if seed not in pair.split(JOINT)]
            if max(own) + CLEAR_GAP < min(rest):
                yield (
                    f"{seed} may have found another solution: its cka with the other seeds is "
                    f"{statistics.fmean(own):z.2f}, and theirs with each other {statistics.fmean(rest):z.2f}."
                )

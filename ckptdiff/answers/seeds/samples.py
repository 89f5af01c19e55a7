"""Each cohort's seeds in one metric, at a step and over a window that make the cohorts comparable."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ckptdiff.derive.session import Row, Session
from ckptdiff.sorting import natural
from ckptdiff.wording import counted

# A seed that ended in NaN has been at every later step.
PRESENCE = """
with present as (
    select cohort, step, since_step, list(counts_as) as seeds from model_values where metric = $metric group by all
)
select cohort, step, since_step, len(seeds) + (
    select count(*) from lost_seeds as lost
    where lost.cohort = present.cohort and diverged_at <= step and not list_contains(seeds, lost.run)
) as n from present"""
VALUES = """
select cohort, step, since_step, run, counts_as, value, is_estimate, is_diverged from model_values
where metric = $metric and step in (select unnest($steps))"""
SEEDS = """
select distinct seed_groups.cohort, counts_as, lost_seeds.diverged_at
from seed_groups left join lost_seeds on lost_seeds.run = counts_as"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sample:
    cohort: str
    metric: str
    step: int
    since_step: int | None
    values: dict[str, float]  # by the run that the seed counts as
    diverged: list[str]
    absent: list[str]  # the seeds that have no value there
    is_estimate: bool
    last_step: int  # of any seed, in this metric
    seeds: frozenset[str] = frozenset()  # where the values are of pairs: those that are in any

    @property
    def n(self) -> int:
        return len(self.seeds or self.values)

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.values.values()) if self.values else None

    @property
    def std(self) -> float | None:
        return statistics.stdev(self.values.values()) if len(self.values) > 1 else None

    def interval(self, points: Mapping[int, float]) -> tuple[float, float] | None:
        """The 95% interval of its mean, by Student's `points`. Pairs of seeds are not independent, and have none."""
        if self.mean is None or self.std is None or self.seeds:
            return None
        margin = points[self.n] * self.std / math.sqrt(self.n)
        return self.mean - margin, self.mean + margin


def samples_of(session: Session, metric: str, step: int | None) -> dict[str, Sample]:
    """By cohort. With no `step`, it is the last that most seeds have, and a cohort that lacks it takes its own."""
    present = session.grouped("cohort", PRESENCE, {"metric": metric})
    at_step = {cohort: [row for row in rows if step in (None, row["step"])] for cohort, rows in present.items()}
    if not (options := {cohort: rows for cohort, rows in at_step.items() if rows}):
        return {}
    common = _best(*options.values())
    chosen = {
        cohort: _best(
            [row for row in rows if _place(row) == common] or [r for r in rows if r["step"] == common[0]] or rows
        )
        for cohort, rows in options.items()
    }
    values = session.grouped("cohort", VALUES, {"metric": metric, "steps": sorted({at for at, _ in chosen.values()})})
    seeds = session.grouped("cohort", SEEDS)
    samples = {}
    for cohort, (at, since) in chosen.items():
        rows = sorted(
            (row for row in values[cohort] if _place(row) == (at, since)), key=lambda row: natural(row["run"])
        )
        others = [seed for seed in seeds[cohort] if all(seed["counts_as"] != row["counts_as"] for row in rows)]
        lost = [seed["counts_as"] for seed in others if seed["diverged_at"] is not None and seed["diverged_at"] <= at]
        samples[cohort] = Sample(
            cohort=cohort,
            metric=metric,
            step=at,
            since_step=since,
            values={row["counts_as"]: row["value"] for row in rows if not row["is_diverged"]},
            diverged=sorted([*lost, *(row["run"] for row in rows if row["is_diverged"])], key=natural),
            absent=sorted({seed["counts_as"] for seed in others}.difference(lost), key=natural),
            is_estimate=any(row["is_estimate"] and not row["is_diverged"] for row in rows),
            last_step=max(row["step"] for row in present[cohort]),
        )
    return samples


def going_on(samples: Mapping[str, Sample]) -> Iterator[str]:
    if later := [sample for sample in samples.values() if sample.last_step > sample.step]:
        last = max(sample.last_step for sample in later)
        yield f"Runs of {counted(len(later), 'cohort')} go on, up to step {last}: --step chooses another."


def _place(row: Row) -> tuple[int, int | None]:
    return row["step"], row["since_step"]


def _best(*cohorts: list[Row]) -> tuple[int, int | None]:
    """The last step that over half of the seeds have, or else that most have, with the window that most allow."""
    n_seeds = sum(max(row["n"] for row in rows) for rows in cohorts)
    counts = Counter[tuple[int, int | None]]()
    for row in (row for rows in cohorts for row in rows):
        counts[_place(row)] += row["n"]
    return max(counts, key=lambda at: (min(counts[at], n_seeds // 2 + 1), at[0], counts[at], -(at[1] or 0)))


def student_points(session: Session) -> dict[int, float]:
    """By the number of seeds: how many standard errors a 95% interval reaches to each side."""
    return dict(session.tuples("select n, point from student_points"))

"""The runs' curves as one for each cohort: the mean of its seeds, in a band of one standard deviation."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from ckptdiff.report.charts import Point
from ckptdiff.store.query import Row, Session

MEANING = "mean ± one standard deviation across seeds"
SEEDS = "select run, cohort, counts_as, precedence from seed_groups inner join originals using (run, cohort)"


class Bands:
    def __init__(self, session: Session) -> None:
        self._seeds = {row["run"]: row for row in session.rows(SEEDS)}

    @property
    def are_telling(self) -> bool:
        """Whether there are settings to tell apart, and seeds to give them a spread."""
        seeds = {(row["cohort"], row["counts_as"]) for row in self._seeds.values()}
        return 1 < len({cohort for cohort, _ in seeds}) < len(seeds)

    def points(self, rows: Sequence[Row], column: str) -> Iterator[Point]:
        """Drifts from different steps are different curves. A value that is not finite is left out, and marked."""
        windows = {row.get("since_step") for row in rows}
        curves: dict[tuple[str, int | None], dict[int, dict[str, Row]]] = defaultdict(lambda: defaultdict(dict))
        for row in sorted(rows, key=lambda row: -self._seeds[row["run"]]["precedence"]):
            if row[column] is not None:
                curves[row["cohort"], row.get("since_step")][row["step"]][self._seeds[row["run"]]["counts_as"]] = row
        for (cohort, since), curve in curves.items():
            series = f"{cohort}, since step {since}" if len(windows) > 1 else cohort
            for step in _well_attended(curve):
                finite = [row for row in curve[step].values() if math.isfinite(row[column])]
                if values := [row[column] for row in finite]:
                    mean = statistics.fmean(values)
                    std = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / max(1, len(values) - 1))
                    is_estimate = any(row.get("is_estimate") for row in finite)
                    yield Point(series, step, mean, is_estimate, cohort, mean - std, mean + std)
            spoilt = {
                seed: step
                for step in sorted(curve, reverse=True)
                for seed, row in curve[step].items()
                if not math.isfinite(row[column])
            }
            yield from (Point(series, step, math.nan, category=cohort) for step in set(spoilt.values()))


def _well_attended(curve: dict[int, dict[str, Row]]) -> list[int]:
    """Not the steps that a seed skips between two of its own, at which the mean would jump."""
    steps = sorted(curve)
    counts = [len(curve[step]) for step in steps]
    before, after = list(accumulate(counts, max)), list(accumulate(reversed(counts), max))[::-1]
    return [step for step, n, *most in zip(steps, counts, before, after, strict=True) if n >= min(most)]

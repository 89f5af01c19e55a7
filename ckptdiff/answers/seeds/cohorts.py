"""Two cohorts side by side: the whole model first, then layers and families, then tensors."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from ckptdiff.answers.answer import Answer, Table
from ckptdiff.answers.seeds.metrics import OF_WEIGHTS, logged_metrics, metric_named
from ckptdiff.answers.seeds.remarks import warned_sentences
from ckptdiff.answers.seeds.settings import cohort_names
from ckptdiff.derive.session import Row, Session
from ckptdiff.errors import CkptdiffError
from ckptdiff.sorting import natural
from ckptdiff.wording import counted, shown, some, when

LARGER = "larger than seed noise"
PLURALS = {"layer": "layers", "family": "families", "tensor": "tensors"}
# After --only there is no whole model, and the tensors say which steps there are.
PRESENCE = """
select cohort, step, max(n_runs + n_diverged) as n, max(diverged) as diverged, max(since_step) as since_step
from seed_spread where metric = $metric and (name = '*') = $is_whole and step = coalesce($step, step) group by all"""
TESTS = "from cohort_tests where metric = $metric and list_contains($steps, step)"


class CohortTest(NamedTuple):
    """A row of `cohort_diffs` or `cohort_group_diffs`, whose headers explain the columns."""

    cohort_a: str
    cohort_b: str
    step: int
    scope: str
    level: str  # model, layer, family or tensor
    name: str
    metric: str
    n_a: int
    n_b: int
    mean_a: float
    mean_b: float
    spread: float | None
    effect: float | None
    verdict: str
    is_estimate: bool
    test: str | None
    p: float | None
    q: float | None
    ci_low: float | None
    ci_high: float | None
    detectable: float | None
    since_step: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """Two cohorts, in one metric at one step."""

    rows: list[CohortTest]  # the whole model's, and then the most significant first
    diverged: list[str]
    windows: tuple[int | None, int | None]  # where each cohort's own drift starts
    n_pairs: int  # of cohorts, that were tested at this step
    better: str | None  # min or max

    def at(self, level: str) -> list[CohortTest]:
        return [row for row in self.rows if row.level == level]

    def verdict(self) -> str:
        first = self.rows[0]
        what = f"{first.metric} {_when(first)}"
        match first.verdict:
            case "start at different steps":
                a, b = self.windows
                return (
                    f"No verdict on {what}: the runs start at different steps, {a} and {b}, and share no earlier one."
                )
            case "one initialisation":
                return (
                    f"No verdict on {what}: all the seeds of a cohort share one start that the other's lack, so a "
                    "difference may come from that start. Train each from several, or both from the same."
                )
            case "not finite":
                return f"No verdict on {what}: a cohort has no finite value."
            case "too few seeds":
                return f"There are too few seeds to tell a difference from noise: {what}."
        if first.level != "model":
            return f"The whole model was not scanned, so this is of tensors alone: {what}."
        if first.verdict != LARGER:
            return f"A and B are not distinguishable with {counted(min(first.n_a, first.n_b), 'seed')} in {what}."
        is_higher = first.mean_b > first.mean_a
        if not (better := self.better):
            return f"B has a {'higher' if is_higher else 'lower'} {what} than A, by more than seed noise."
        return (
            f"B is {'better' if is_higher == (better == 'max') else 'worse'} than A in {what}, by more than seed noise."
        )

    def sentences(self) -> Iterator[str]:
        first = self.rows[0]
        test = {"paired": " The test is paired by seed.", "welch": " The test is Welch's."}.get(first.test or "", "")
        a, b = counted(first.n_a, "seed"), counted(first.n_b, "seed")
        yield f"A is {first.cohort_a} ({a}), B is {first.cohort_b} ({b}).{test}"
        if self.diverged:
            partners = ", with any partner" if first.test == "paired" else ""
            yield f"Diverged, and left out{partners}: {', '.join(self.diverged)}."
        if first.level == "model":
            yield self._of_the_model(first)
        for levels in (("layer", "family"), ("tensor",)):
            if tested := [row for level in levels for row in self.at(level) if row.test]:
                window = f", {_when(tested[0])}" if tested[0].since_step != first.since_step else ""
                shares = (_share(level, self.at(level)) for level in levels if self.at(level))
                yield f"{' and '.join(shares)} differ by more than seed noise{window}."
        if first.test and self.at("tensor") and not any(row.test for row in self.at("tensor")):
            yield f"No verdict on layers and tensors: {self.at('tensor')[0].verdict}."

    def _of_the_model(self, row: CohortTest) -> str:
        whose = "The whole model" if row.metric in OF_WEIGHTS else "Their means"
        means = f"{whose}: {shown(row.mean_a, 4)} and {shown(row.mean_b, 4)}"
        means += " (estimated from sketches)." if row.is_estimate else "."
        if row.p is None:
            return means
        corrected = f", or q = {shown(row.q, 2)} over {self.n_pairs} pairs of cohorts" if self.n_pairs > 1 else ""
        means += (
            f" B - A is {shown(row.mean_b - row.mean_a, 3)}, with a 95% interval from {shown(row.ci_low, 3)} "
            f"to {shown(row.ci_high, 3)}; p = {shown(row.p, 2)}{corrected}."
        )
        if row.verdict == LARGER or row.detectable is None:
            return means
        share = f" ({100 * row.detectable / abs(row.mean_a):,.1f}% of A)" if row.mean_a else ""
        return f"{means} A true difference of {shown(row.detectable, 2)}{share} would show four times in five."


@dataclass(frozen=True, slots=True, repr=False)
class CohortComparisons(Answer):
    metric: str
    pairs: list[Comparison]
    cautions: list[str]

    def sentences(self) -> list[str]:
        n_apart = sum(each.rows[0].verdict == LARGER for each in self.pairs)
        return [
            f"{n_apart} of {counted(len(self.pairs), 'pair')} differ in {self.metric} by more than seed noise.",
            *self.cautions,
        ]

    def table(self) -> Table:
        return CohortTest._fields, [row for each in self.pairs for row in each.rows]


def compare_cohorts(session: Session, metric: str, step: int | None) -> CohortComparisons:
    names, metric = cohort_names(session), metric_named(session, metric)
    if not (pairs := comparisons(session, metric, step)):
        raise CkptdiffError(f"no two cohorts have {metric} at the same step. Try another --metric or --step.")
    steps = {(each.rows[0].cohort_a, each.rows[0].cohort_b): each.rows[0].step for each in pairs}
    cautions = list(warned_sentences(session, {(metric, side, at) for sides, at in steps.items() for side in sides}))
    if others := [f"{a} with {b}" for a, b in combinations(names, 2) if (a, b) not in steps]:
        cautions.append(f"Not compared, since they do not have {metric} at one step: {some(others)}.")
    return CohortComparisons(metric, pairs, cautions)


def comparisons(session: Session, metric: str, step: int | None) -> list[Comparison]:
    """Each two cohorts, at `step` or at the last that most seeds of both have."""
    present: dict[str, dict[int, Row]] = defaultdict(dict)
    for is_whole in (True, False):
        for row in session.rows(PRESENCE, {"metric": metric, "step": step, "is_whole": is_whole}):
            present[row["cohort"]].setdefault(row["step"], row)
        if metric not in OF_WEIGHTS or not session.rows("from scanned where not complete limit 1"):
            break
    chosen = {
        (a, b): max(shared, key=lambda at: (min(present[a][at]["n"], present[b][at]["n"]), at))
        for a, b in combinations(sorted(present), 2)
        if (shared := present[a].keys() & present[b].keys())
    }
    rows: dict[tuple[str, str, int], list[CohortTest]] = defaultdict(list)
    n_pairs: dict[int, int] = defaultdict(int)
    params = {"metric": metric, "steps": sorted(set(chosen.values()))}
    for test in session.records(CohortTest, TESTS, params) if chosen else ():
        rows[test.cohort_a, test.cohort_b, test.step].append(test)
        n_pairs[test.step] += test.level == "model" and test.p is not None
    better = logged_metrics(session)[metric].better if rows and metric not in OF_WEIGHTS else None
    return [
        Comparison(
            rows=sorted(rows[a, b, at], key=_order),
            diverged=sorted([*present[a][at]["diverged"], *present[b][at]["diverged"]], key=natural),
            windows=(present[a][at]["since_step"], present[b][at]["since_step"]),
            n_pairs=n_pairs[at],
            better=better,
        )
        for (a, b), at in chosen.items()
        if rows[a, b, at]
    ]


def _order(row: CohortTest) -> tuple[object, ...]:
    size = abs(row.effect) if row.effect == row.effect and row.effect is not None else -1
    return ("model", "tensor", "group").index(row.scope), 2 if row.p is None else row.p, -size, row.name


def _when(row: CohortTest) -> str:
    return when(row.step, row.since_step)


def _share(level: str, rows: list[CohortTest]) -> str:
    return f"{sum(row.verdict == LARGER for row in rows)} of {len(rows)} {PLURALS[level]}"

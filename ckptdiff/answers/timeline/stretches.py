"""`timeline`: a run cut into stretches, so that each event has a place between two."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ckptdiff.answers.answer import Answer, Table
from ckptdiff.answers.timeline.best import best_steps, verdict
from ckptdiff.answers.timeline.curves import Curve, main_curves
from ckptdiff.answers.timeline.events import OF_RUNS, Event, events_of
from ckptdiff.derive.session import Row, Session
from ckptdiff.errors import CkptdiffError
from ckptdiff.spelling import not_in_the_store
from ckptdiff.wording import some

STRETCHES = 10  # and one more for each event
MOST_EVENTS = 12  # steps that have any
CHECKPOINTS = f"select run, step, path, stamp, naming, lr from stored('checkpoints') {OF_RUNS} order by step"
MOVES = f"""
select run, step_b, step_a, learnt as l2, changed_share, is_estimate from own_diffs {OF_RUNS} and kind = 'previous'"""
RATES = f"select run, step, lr from learning_rates {OF_RUNS} order by step"
NO_METRIC = (
    "The store has no loss, score or reward to judge this run by, so no checkpoint can be called best. "
    "Name another metric with --metric, or add some with `scan --metrics FILE`."
)
NO_DIRECTION = "Nothing shows whether more of {} is better. For the best checkpoint, add --best min or --best max."


@dataclass(frozen=True, slots=True, kw_only=True)
class Stretch:
    """From just after one checkpoint to another. The first is the run's first checkpoint alone."""

    since: int
    step: int
    lr: float | None  # at its end
    moved: float | None  # the distances between its checkpoints beyond a cast, added up
    moved_per_lr: float | None  # over the sum of the rate at each of its steps
    changed: float | None  # the share of the elements that one of its intervals changed, on average
    is_estimate: bool
    metrics: list[float | None]  # the last value of each within it
    events: list[Event]

    @property
    def span(self) -> str:
        return f"{self.since}-{self.step}" if self.since < self.step else str(self.step)


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Timeline(Answer):
    run: str
    n_checkpoints: int
    names: list[str]  # of the metrics
    stretches: list[Stretch]
    later: list[Event]  # after the last checkpoint
    best_step: int | None  # of a checkpoint
    verdict: list[str]  # which checkpoint is best, and whether the run was still improving

    def sentences(self) -> list[str]:
        return self.verdict

    def table(self) -> Table:
        columns = ["since", "step", "lr", "moved", "moved_per_lr", "is_estimate"]
        rows = [
            [*(getattr(each, name) for name in columns), [e.text for e in each.events], *each.metrics, each.changed]
            for each in self.stretches
        ]
        names = [f"logged_{name}" if name in (*columns, "events", "changed") else name for name in self.names]
        return [*columns, "events", *names, "changed"], rows


def timeline_of(session: Session, run: str | None, metric: str | None, best: str | None) -> Timeline:
    """This also looks whether the best checkpoint is still on disk."""
    if best not in (None, "min", "max"):
        raise CkptdiffError(f"best is min or max, and not {best!r}.")
    return next(timelines_of(session, [run_named(session, run)], metric, best, with_files=True))


def run_named(session: Session, run: str | None) -> str:
    """Also by a folder that it was resumed into, or one above it that holds no other. The only run needs no name."""
    runs = [row["run"] for row in session.rows("select distinct run from scanned order by run")]
    if run is None:
        if len(own := session.tuples("select run from runs order by run")) != 1:
            raise CkptdiffError(f"name a run. The store has {some([name for (name,) in own]) or 'none'}.")
        return str(own[0][0])
    run = dict[str, str](session.tuples("select folder, run from resumes")).get(run.rstrip("/"), run)
    if run in runs or (run := run.rstrip("/")) in runs:
        return run
    if len(below := [each for each in runs if each.startswith(f"{run}/")]) != 1:
        raise not_in_the_store("run", run, below or runs)
    return str(below[0])


def timelines_of(
    session: Session, runs: Sequence[str], metric: str | None = None, best: str | None = None, with_files: bool = False
) -> Iterator[Timeline]:
    curves, events = main_curves(session, runs, metric), events_of(session, runs)
    checkpoints, moves, rates = (session.grouped("run", query, {"runs": runs}) for query in (CHECKPOINTS, MOVES, RATES))
    firsts = {run: of_run[0] for run, of_run in curves.items() if of_run}
    if best and not firsts:
        raise CkptdiffError(f"--best {best} needs a metric to judge by. Name one with --metric.")
    judged = {run: (curve.name, way) for run, curve in firsts.items() if (way := best or curve.better)}
    found = best_steps(session, judged)
    for run in runs:
        told = [NO_DIRECTION.format(firsts[run].name) if run in firsts else NO_METRIC]
        if run in judged:
            told = list(verdict(curves[run][0], found.get(run), checkpoints[run], with_files))
        placed = [curve for curve in curves[run] if not curve.is_epoch]
        yield Timeline(
            run=run,
            n_checkpoints=len(checkpoints[run]),
            names=[curve.name for curve in placed],
            stretches=list(_stretches(checkpoints[run], moves[run], rates[run], placed, events[run])),
            later=[event for event in events[run] if event.step > checkpoints[run][-1]["step"]],
            best_step=next(iter(found[run].saved), None) if run in found else None,
            verdict=told,
        )


def _stretches(
    checkpoints: list[Row], move_rows: list[Row], rate_rows: list[Row], curves: list[Curve], events: list[Event]
) -> Iterator[Stretch]:
    steps, moves = [row["step"] for row in checkpoints], {move["step_b"]: move for move in move_rows}
    rates = {row["step"]: row["lr"] for row in rate_rows}
    for first, last in pairwise([-1, *_ends(steps, events)]):
        since, step, own_rate = steps[first] if first >= 0 else -1, steps[last], checkpoints[last]["lr"]
        of_stretch = _moves_through(steps[max(first, 0) : last + 1], moves)
        moved = sum(move["l2"] for move in of_stretch) if of_stretch else None
        rate_sum, shares = _sum_of_rates(rates, since, step), [move["changed_share"] for move in of_stretch]
        yield Stretch(
            since=steps[max(first, 0)],
            step=step,
            lr=_last_within(rates, since, step) if own_rate is None else own_rate,
            moved=moved,
            moved_per_lr=moved / rate_sum if moved is not None and rate_sum else None,
            changed=sum(shares) / len(shares) if shares and None not in shares else None,
            is_estimate=any(move["is_estimate"] for move in of_stretch),
            metrics=[_last_within(curve.values, since, step) for curve in curves],
            events=[event for event in events if since < event.step <= step],
        )


def _ends(steps: Sequence[int], events: Sequence[Event]) -> list[int]:
    """The checkpoints at which stretches end, by position. An event stands before the interval that it happened in."""
    even = {round(index * (len(steps) - 1) / STRETCHES) for index in range(STRETCHES + 1)}
    marked = sorted({bisect_left(steps, event.step) for event in events} - {len(steps)})[:MOST_EVENTS]
    return sorted(even | {end for at in marked for end in (max(at - 1, 0), at)})


def _moves_through(steps: Sequence[int], moves: Mapping[int, Row]) -> list[Row]:
    """None at all if one is not known, since the others would pass for the whole."""
    found = [moves[b] for a, b in pairwise(steps) if b in moves and moves[b]["step_a"] == a]
    return found if len(found) == len(steps) - 1 else []


def _last_within(values: dict[int, float], since: int, step: int) -> float | None:
    steps = list(values)
    at = bisect_right(steps, step) - 1
    return values[steps[at]] if at >= 0 and steps[at] > since else None


def _sum_of_rates(rates: Mapping[int, float], since: int, step: int) -> float | None:
    """Along straight lines between the known rates, which must reach well into the stretch."""
    import numpy as np

    steps, values = np.array(list(rates)), np.array(list(rates.values()))
    if not rates or steps[0] > step or steps[-1] < (since + step) / 2:
        return None
    points = np.concatenate([[since], steps[(since < steps) & (steps < step)], [step]])
    return float(np.trapezoid(np.interp(points, steps, values), points))

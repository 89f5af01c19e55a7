"""A run's main metrics, as curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ckptdiff.answers.metric_kinds import Metric, by_merit, metrics_of_runs
from ckptdiff.derive.session import Session
from ckptdiff.errors import CkptdiffError
from ckptdiff.spelling import nearest, spelt

MOST_SHOWN = 3
VALUES = """
select run, name, step, value from metrics
semi join (select unnest($runs::varchar[]) as run, unnest($names::varchar[]) as name) using (run, name) order by step"""


@dataclass(frozen=True, slots=True)
class Curve:
    name: str
    values: dict[int, float]  # by step, in order
    is_epoch: bool  # the steps are epochs, which no checkpoint places
    better: str | None


def main_curves(session: Session, runs: Sequence[str], metric: str | None) -> dict[str, list[Curve]]:
    """Of each run. The one to judge by comes first: `metric`, or else that of the best merit."""
    logged = metrics_of_runs(session, runs)
    curves = {run: _chosen(run, {each.name: each for each in logged[run]}, metric) for run in runs}
    values = {(run, curve.name): curve.values for run in runs for curve in curves[run]}
    for run, name, step, value in session.tuples(
        VALUES, {"runs": [r for r, _ in values], "names": [n for _, n in values]}
    ):
        values[run, name][step] = value
    return curves


def _chosen(run: str, logged: Mapping[str, Metric], metric: str | None) -> list[Curve]:
    ranked = [each.name for each in by_merit(each for each in logged.values() if each.data != "test")]
    of_training = [name for name in ranked if logged[name].kind == "training_loss"]
    first = [_spelt(metric, list(logged), run)] if metric is not None else ranked[:1]
    names = list(dict.fromkeys([*first, *of_training[:1], *ranked]))[:MOST_SHOWN]
    return [Curve(name, {}, logged[name].is_epoch, logged[name].better) for name in names]


def _spelt(metric: str, names: Sequence[str], run: str) -> str:
    if found := spelt(metric, names):
        return found
    known = f"The nearest: {', '.join(nearest(metric, names))}." if names else "Add some with `scan --metrics FILE`."
    raise CkptdiffError(f"{run} has no metric {metric}. {known}")

"""A run's main metrics, as curves."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckptdiff.errors import CkptdiffError
from ckptdiff.names import nearest
from ckptdiff.report.metric_names import HELD_OUT, by_merit, spelt
from ckptdiff.store.query import Session

MOST_SHOWN = 3
NAMES = """
select name, count(*) as n, loss_rank(name) as loss_rank, bool_or(is_epoch) as is_epoch
from metrics where run = $run group by name"""
VALUES = "select step, value from metrics where run = $run and name = $name order by step"


@dataclass(frozen=True, slots=True)
class Curve:
    name: str
    values: dict[int, float]  # by step, in order
    is_epoch: bool  # the steps are epochs, which no checkpoint places


def main_curves(session: Session, run: str, metric: str | None) -> list[Curve]:
    """The one to judge by comes first: `metric`, or else the loss on held-out data if there is one."""
    rows = {row["name"]: row for row in session.rows(NAMES, {"run": run})}
    ranked = [row["name"] for row in by_merit([row for name, row in rows.items() if "test" not in name.lower()])]
    of_training = [name for name in ranked if rows[name]["loss_rank"] and not HELD_OUT.search(name)]
    first = [_spelt(metric, list(rows), run)] if metric is not None else ranked[:1]
    names = list(dict.fromkeys([*first, *of_training[:1], *ranked]))[:MOST_SHOWN]
    return [
        Curve(name, dict(session.table(VALUES, {"run": run, "name": name})[1]), rows[name]["is_epoch"])
        for name in names
    ]


def _spelt(metric: str, names: Sequence[str], run: str) -> str:
    if found := spelt(metric, names):
        return found
    known = f"The nearest: {', '.join(nearest(metric, names))}." if names else "Add some with `scan --metrics FILE`."
    raise CkptdiffError(f"{run} has no metric {metric}. {known}")

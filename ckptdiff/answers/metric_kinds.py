"""What each metric is, as the view `metric_kinds` says, and which of them tell best how good a model is."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ckptdiff.derive.session import Session
from ckptdiff.sorting import natural

COLUMNS = "run, name, kind, better, data, merit, n, is_epoch"
OF_RUNS = f"select {COLUMNS}, 1 as n_runs from metric_kinds where list_contains($runs, run) order by run, name"
# Where runs disagree, as when one logs a reward and the others do not, most of them decide.
OF_STUDY = f"""
select {COLUMNS}, n_runs from (
    select *, count(*) over (partition by name, is_epoch) as n_runs,
        count(*) over (partition by name, is_epoch, kind, better) as n_alike
    from metric_kinds
) qualify row_number() over (partition by name, is_epoch order by n_alike desc, n desc, run) = 1 order by name"""


class Metric(NamedTuple):
    run: str
    name: str
    kind: str
    better: str | None
    data: str
    merit: int
    n: int  # of its values in that run
    is_epoch: bool
    n_runs: int


def metrics_of_runs(session: Session, runs: Sequence[str]) -> dict[str, list[Metric]]:
    found = defaultdict(list)
    for metric in session.records(Metric, OF_RUNS, {"runs": runs}):
        found[metric.run].append(metric)
    return found


def metrics_of_study(session: Session) -> list[Metric]:
    return session.records(Metric, OF_STUDY)


def by_merit(metrics: Iterable[Metric]) -> list[Metric]:
    """Those that have a better way. A lone value, such as Trainer's mean loss of the whole run, is no curve."""
    directed = [metric for metric in metrics if metric.better]
    return sorted([each for each in directed if each.n > 1] or directed, key=lambda m: (m.merit, natural(m.name)))

"""A store, as Python sees it. The commands call these same methods."""

import logging
import os
import sys
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal

from ckptdiff.answers.descent import Runs, related_runs
from ckptdiff.answers.diagnosis import Diagnosis, Policy, diagnose
from ckptdiff.answers.seeds.cohorts import CohortComparisons, compare_cohorts
from ckptdiff.answers.seeds.ranking import Ranking, ranking_of
from ckptdiff.answers.seeds.table import SeedTable, seed_table
from ckptdiff.answers.summary import Summary, summary_of
from ckptdiff.answers.timeline.stretches import Timeline, timeline_of
from ckptdiff.derive.session import Parameters, Session, session
from ckptdiff.derive.user_frames import frames_for
from ckptdiff.errors import CkptdiffError
from ckptdiff.options import listed
from ckptdiff.store.manifest import existing_manifest, store_volume

if TYPE_CHECKING:
    import polars as pl

    from ckptdiff.answers.report import Report
    from ckptdiff.render.chart import Chart

log = logging.getLogger(__name__)


class Store:
    """A store of results. Each question sees the latest commit, and takes no lock."""

    def __init__(self, location: str | os.PathLike[str] | None, thresholds: Mapping[str, float] | None = None) -> None:
        self._volume, self._thresholds = store_volume(location), dict(thresholds or {})
        existing_manifest(self._volume)

    def __repr__(self) -> str:
        return f"Store({self._volume.location!r})"

    def sql(self, query: str, params: Parameters = None, **frames: Any) -> "pl.DataFrame":
        """The result of a query. `params` fill its `?` or `$name` places.

        It may read the caller's Polars and pandas frames by their variables' names, and `frames` by their keywords.
        """
        caller = sys._getframe(1)
        with self._session() as opened:
            for name, frame in frames_for(query, frames, ChainMap(caller.f_locals, caller.f_globals)).items():
                opened.register(name, frame)
            found = opened.frame(query, params)
            for sentence in opened.why_empty(query) if found.is_empty() else ():
                log.warning(sentence)
            return found

    def summary(self, accept: Sequence[str] = (), rules: str | None = None) -> Summary:
        """How the runs relate, and what went wrong."""
        with self._session() as opened:
            return summary_of(opened, Policy.read(accept, rules))

    def runs(self) -> Runs:
        """Each run, with its cohort, its steps and its closest relation."""
        with self._session() as opened:
            return Runs(related_runs(opened))

    def findings(self, accept: Sequence[str] = (), rules: str | None = None) -> Diagnosis:
        """What `check` says: every finding and gap, and what could not be checked."""
        with self._session() as opened:
            return diagnose(opened, Policy.read(accept, rules))

    def timeline(self, run: str | None = None, metric: str | None = None, best: str | None = None) -> Timeline:
        """One run's stretches and events, and its best checkpoint. `best` is min or max."""
        with self._session() as opened:
            return timeline_of(opened, run, metric, best)

    def report(self, runs: Sequence[str] = (), accept: Sequence[str] = (), rules: str | None = None) -> "Report":
        """All that the HTML report shows. Where there is no room for all detail, that of `runs` is kept first."""
        from ckptdiff.answers.report import report_of

        with self._session() as opened:
            return report_of(opened, summary_of(opened, Policy.read(accept, rules)), runs)

    def seeds(self, metrics: Sequence[str] = (), step: int | None = None) -> SeedTable:
        """Each cohort's seeds, in these metrics or else in the main ones."""
        with self._session() as opened:
            return seed_table(opened, listed(metrics), step)

    def cohorts(self, metric: str | None = None, step: int | None = None) -> Ranking:
        """The settings from best to worst, by this metric or else by the main one."""
        with self._session() as opened:
            return ranking_of(opened, metric, step)

    def cohort_pairs(self, metric: str = "drift", step: int | None = None) -> CohortComparisons:
        """Whether each two cohorts differ by more than seed noise: as a whole, and in each layer and tensor."""
        with self._session() as opened:
            return compare_cohorts(opened, metric, step)

    def plot(
        self,
        kind: str,
        *names: str,
        runs: Sequence[str] = (),
        cohorts: Sequence[str] = (),
        groups: Sequence[str] = (),
        panels: Sequence[str] = (),
        step: int | None = None,
        against: str | None = None,
        by: Literal["cohort", "run"] | None = None,
        summed: bool = False,
    ) -> "Chart":
        """A figure of `ckptdiff plot`, such as `plot("sweep", "val_loss", against="lr")`."""
        from ckptdiff.answers.panels.kinds import panels_of
        from ckptdiff.answers.panels.panel import PlotRequest
        from ckptdiff.answers.panels.source import PanelSource
        from ckptdiff.render.chart import Chart

        if by not in (None, "cohort", "run"):
            raise CkptdiffError(f"by is cohort or run, and not {by!r}.")
        request = PlotRequest(
            names=names,
            runs=listed(runs),
            cohorts=listed(cohorts),
            groups=listed(groups),
            keys=listed(panels),
            step=step,
            against=against,
            by=by,
            summed=summed,
        )
        with self._session() as opened:
            source = PanelSource(opened)
            return Chart(kind, panels_of(source, kind, request), source.cohorts)

    def _session(self) -> AbstractContextManager[Session]:
        return session(self._volume.location, self._thresholds)


def open_store(store: str | os.PathLike[str] | None = None, *, thresholds: Mapping[str, float] | None = None) -> Store:
    """Open a store: by default `$CKPTDIFF_STORE`, or else `./ckptdiff-store`.

    `thresholds` override those of the findings, by the names of the `thresholds` view.
    """
    return Store(store, thresholds)

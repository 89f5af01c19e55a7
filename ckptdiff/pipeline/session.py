"""One scan, from the survey to the last commit. Who measures the units is up to the caller."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from ckptdiff.arguments import naming_of
from ckptdiff.discover.places import printable
from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.files import absolute
from ckptdiff.measure.opening import IndexCache
from ckptdiff.names import nearest
from ckptdiff.pipeline.bookkeeping import Books
from ckptdiff.pipeline.collect import Collector
from ckptdiff.pipeline.copies import check_copies
from ckptdiff.pipeline.labels import apply_labels, labeller
from ckptdiff.pipeline.options import ScanOptions
from ckptdiff.pipeline.references import References
from ckptdiff.pipeline.survey import Surveyor
from ckptdiff.plan.planner import Plan, Wishes, plan
from ckptdiff.records import BASE_PREFIX, CheckpointId, Pair, Problem
from ckptdiff.selectors import Selector
from ckptdiff.store.commit import Snapshot, Transaction, check_is_a_store_or_empty, commit
from ckptdiff.store.manifest import store_volume
from ckptdiff.store.schema import CHECKPOINT, PAIR, frame

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ScanResult:
    """What one scan did."""

    store: str
    n_runs: int
    n_checkpoints: int  # in the store, from these runs
    n_measured: int  # by this scan
    n_pairs: int  # by this scan
    bytes_read: int
    problems: tuple[str, ...]  # a sentence for each of their rows in the `problems` view
    failed_units: int


class ScanSession:
    def __init__(self, options: ScanOptions, on_open: Callable[[int, int], None] = lambda *_: None) -> None:
        self._options, self._volume = options, store_volume(options.store)
        self._roots = list(dict.fromkeys(map(absolute, options.roots)))
        self._naming = naming_of(options.rename, options.param_names)
        label = labeller(options.cohort, options.labels)
        kept = options.keep_reference
        self._references = References(absolute(kept), self._roots) if kept is not None else None
        check_is_a_store_or_empty(self._volume)
        self.cache, snapshot = IndexCache(), Snapshot.of(self._volume)

        # A slice that was declared frozen is measured in every later scan, or it could move unseen.
        declared = () if options.frozen or options.only else snapshot.read("frozen")["selector"].unique()
        self._selectors = replace(options, frozen=[*options.frozen, *declared]).selectors()
        base = absolute(options.base) if options.base is not None else None
        surveyor = Surveyor(snapshot, self._naming, self._selectors, self.cache)
        self._survey = survey = surveyor.survey(self._roots, base, on_open)
        self._runs = sorted(survey.runs)
        self._check_something_is_readable()
        self._frozen = self._resolve_selectors()
        every_run = sorted({each.run for each in survey.known if not each.run.startswith(BASE_PREFIX)})
        self._labels = label(every_run)
        if options.baseline is not None and options.baseline not in every_run:
            raise CkptdiffError(
                f"--baseline {options.baseline} is no run. The nearest: "
                f"{', '.join(nearest(options.baseline, every_run))}."
            )
        if self._references:
            self._references.stand_in(survey.known)
        self._plan = self._planned(snapshot)
        if surveyor.reach({side for pair in self._plan.lost for side in (pair.a, pair.b)}):
            self._plan = self._planned(snapshot)
        for notice in self._notices():
            log.warning(notice)
        self.collector = Collector(self._volume, survey, self._plan.jobs)

    def _planned(self, snapshot: Snapshot) -> Plan:
        return plan(self._survey.known, self._done_pairs(snapshot), self._survey.architectures, self._wishes(snapshot))

    def _check_something_is_readable(self) -> None:
        if not self._survey.known and self._survey.problems:
            commit(self._volume, lambda store: self._books(store).record_problems(self._survey.problems, []))
            first = self._survey.problems[0]
            raise CkptdiffError(
                f"none of the {len(self._survey.problems)} checkpoints can be read. The first, "
                f"{first.path}: {first.detail}"
            )

    def _resolve_selectors(self) -> list[tuple[str, str, str, str]]:
        """Refuse a selector that matches nothing, and give the rows of the `frozen` table."""
        survey, options = self._survey, self._options
        latest = {
            each.run: survey.architectures[survey.known[each].architecture] for each in sorted(survey.whereabouts)
        }
        if latest and (options.only or options.slices or options.frozen):
            shapes = [
                *{item for of_run in latest.values() for item in of_run.items()},
                *survey.aliases.items(),
            ]
            for text in (*options.only, *options.slices, *options.frozen):
                try:
                    Selector.parse(text).select(sorted(shapes))
                except CkptdiffError:
                    if not any(text in known.measured for known in survey.known.values()):
                        raise
        ties = {later: kept for header in survey.headers.values() for later, kept in header.ties.items()}
        return [
            (run, str(selector), name + selector.suffix, name)
            for selector in map(Selector.parse, options.frozen)
            for run in self._runs
            for name, shape in latest.get(run, {}).items()
            if any(map(selector.matches, [name, *(later for later in ties if ties[later] == name)]))
            and selector.ranges(shape) is not None
        ]

    def _done_pairs(self, snapshot: Snapshot) -> dict[Pair, frozenset[str]]:
        """Less those with a side whose file has been replaced."""
        stamps = {
            CheckpointId(run, step): stamp
            for run, step, stamp in snapshot.read("checkpoints").select(*CHECKPOINT, "stamp").iter_rows()
        }
        replaced = {each for each, stamp in stamps.items() if self._survey.known[each].stamp != stamp}
        done = {}
        for kind, run_a, step_a, run_b, step_b, measured in (
            snapshot.read("pairs").select(*PAIR, "measured").iter_rows()
        ):
            pair = Pair(kind, CheckpointId(run_a, step_a), CheckpointId(run_b, step_b))
            both_here = self._survey.known[pair.a].source and self._survey.known[pair.b].source
            if not both_here or replaced.isdisjoint((pair.a, pair.b)):
                done[pair] = frozenset(measured)
        return done

    def _wishes(self, snapshot: Snapshot) -> Wishes:
        options = self._options
        remembered = snapshot.read("labels").filter(pl.col("key") == "baseline")["run"]
        baselines = (*filter(None, [options.baseline]), *remembered)
        return Wishes(
            frozenset(self._runs),
            self._selectors,
            options.pairs,
            baselines,
            self._survey.base,
            options.spectra,
            int(options.unit_mb * 2**20),
        )

    def _notices(self) -> Iterator[str]:
        if self._plan.jobs:
            yield from self._plan.notices
        if unnamed := self._survey.unnamed:
            run, (numbered, total) = next(iter(unnamed.items()))
            others = f" and {len(unnamed) - 1} more runs" if len(unnamed) > 1 else ""
            way_out = (
                "The list in --param-names does not fit them."
                if self._naming.param_names
                else (
                    "To name them, list the parameters in the optimizer's order in a file, and pass --param-names FILE."
                )
            )
            yield (
                f"In {run}{others}, the files do not determine the parameter of {numbered} of {total} optimizer "
                f"entries. Those are numbered, like #0.12. {way_out}"
            )

    def finish(self) -> ScanResult:
        survey, collector = self._survey, self.collector
        rows = Snapshot.of(self._volume).read("checkpoints").select(*CHECKPOINT, "digest", "stamp").iter_rows()
        current = {each: known.stamp for each, known in survey.known.items()}
        stored = {
            CheckpointId(run, step): digest
            for run, step, digest, stamp in rows
            if current.get(CheckpointId(run, step)) == stamp
        }
        copies, conflicts = check_copies(survey, stored, self._selectors, self._naming, self.cache)
        of_files = [*survey.problems, *collector.problems.values(), *conflicts]
        problems: list[Problem] = []

        def change(store: Transaction) -> None:
            books = self._books(store)
            problems[:] = books.record_problems(of_files, self._plan.problems)
            books.record_plan(self._plan)
            books.record_copies(copies)
            books.record_whereabouts(survey.whereabouts)
            apply_labels(store, self._labels)
            store.upsert("frozen", frame("frozen", self._frozen), ["run"])

        commit(self._volume, change)
        if self._references:
            size = self._references.refresh(survey.known, stored, self.cache)
            log.warning("The kept references take %s MB in %s.", f"{size / 1e6:,.1f}", self._options.keep_reference)
        return ScanResult(
            store=self._volume.location,
            n_runs=len(self._runs),
            n_checkpoints=sum(each.run in self._runs for each in stored),
            n_measured=len(collector.measured),
            n_pairs=collector.n_pairs,
            bytes_read=collector.bytes_read,
            problems=tuple(f"{p.path or p.run}{f', {p.name}' if p.name else ''}: {p.detail}" for p in problems),
            failed_units=collector.failed_units,
        )

    def _books(self, store: Transaction) -> Books:
        return Books(store, list(map(printable, self._roots)), self._runs)

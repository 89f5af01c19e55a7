"""One scan, from the survey to the last commit. Who measures the units is up to the caller."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from ckptdiff.discover.places import printable
from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.files import absolute
from ckptdiff.measure.opening import IndexCache
from ckptdiff.names import nearest
from ckptdiff.pipeline.collect import Collector
from ckptdiff.pipeline.copies import check_copies
from ckptdiff.pipeline.labels import apply_labels, labeller
from ckptdiff.pipeline.options import ScanOptions, naming_of
from ckptdiff.pipeline.references import References
from ckptdiff.pipeline.survey import Surveyor
from ckptdiff.plan.planner import Wishes, plan
from ckptdiff.records import BASE_PREFIX, CheckpointId, Pair, Problem
from ckptdiff.selectors import Selector
from ckptdiff.store.commit import Snapshot, Transaction, check_is_a_store_or_empty, commit
from ckptdiff.store.manifest import store_volume
from ckptdiff.store.publish import OF_CHECKPOINT
from ckptdiff.store.schema import CHECKPOINT, PAIR, frame

log = logging.getLogger(__name__)

OF_PLAN = "plan"  # the scope of a problem between checkpoints. That of an unreadable one is its root.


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
        self._naming, self._selectors = naming_of(options.rename, options.param_names), options.selectors()
        label = labeller(options.cohort, options.labels)
        kept = options.keep_reference
        self._references = References(absolute(kept), self._roots) if kept is not None else None
        check_is_a_store_or_empty(self._volume)
        self.cache, snapshot = IndexCache(), Snapshot.of(self._volume)

        base = absolute(options.base) if options.base is not None else None
        self._survey = survey = Surveyor(snapshot, self._naming, self._selectors, self.cache).survey(
            self._roots, base, on_open
        )
        self._runs = sorted({each.run for each in survey.whereabouts if not each.run.startswith(BASE_PREFIX)})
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
        self._plan = plan(survey.known, self._done_pairs(snapshot), survey.architectures, self._wishes(snapshot))
        for notice in self._notices():
            log.warning(notice)
        self.collector = Collector(self._volume, survey, self._plan.jobs)

    def _check_something_is_readable(self) -> None:
        if not self._survey.known and self._survey.problems:
            commit(self._volume, lambda store: self._replace_problems(store, self._survey.problems, []))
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
            for name, shape in latest[run].items()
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
            self._replace_problems(store, of_files, self._plan.problems)
            self._record_whereabouts(store)
            store.replace("missing_pairs", frame("missing_pairs", [(p.kind, *p.a, *p.b) for p in self._plan.lost]))
            kept = store.read("copies").filter(~pl.col("run").is_in(self._runs))
            store.replace("copies", pl.concat([kept, frame("copies", copies)]).sort("run", "location"))
            baselines = frame("labels", [(run, "baseline", "true") for run in self._plan.baselines])
            store.upsert("labels", baselines, ["key"])
            apply_labels(store, self._labels)
            store.upsert("frozen", frame("frozen", self._frozen), ["run"])
            ours = pl.col("run").is_in(self._runs) | pl.col("scope").is_in(list(map(printable, self._roots)))
            problems[:] = (Problem(*row[:-1]) for row in store.read("problems").filter(ours).iter_rows())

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

    def _replace_problems(self, store: Transaction, of_files: list[Problem], of_plan: list[Problem]) -> None:
        """Each scan tries everything under its roots again, so the earlier problems of those are over."""
        roots = list(map(printable, self._roots))
        moved = (pl.col("scope") != OF_CHECKPOINT) & pl.col("run").is_in(self._runs).fill_null(False)
        kept = store.read("problems").filter(~(pl.col("scope").is_in([OF_PLAN, *roots]) | moved))
        rows = [(*p, next((root for root in roots if (p.path or "").startswith(root)), roots[0])) for p in of_files]
        rows += [(*problem, OF_PLAN) for problem in of_plan]
        problems = pl.concat([kept, frame("problems", rows)])
        store.replace("problems", problems.sort(problems.columns))

    def _record_whereabouts(self, store: Transaction) -> None:
        """The new paths of checkpoints whose root has moved."""
        now = [
            (*each, found.stamp, found.path, printable(found.root), found.location)
            for each, found in self._survey.whereabouts.items()
        ]
        columns = [*CHECKPOINT, "stamp", "path", "root", "location"]
        if now:
            places = pl.DataFrame(now, schema=columns, orient="row")
            store.replace("checkpoints", store.read("checkpoints").update(places, on=columns[:3]).sort(CHECKPOINT))

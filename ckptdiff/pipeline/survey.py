"""Set what is on disk beside what the store knows. Only new or changed checkpoints are opened."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ckptdiff.discover.places import Place, Stored, place_of, printable
from ckptdiff.discover.walk import no_checkpoints, one_source, sources_under
from ckptdiff.errors import CheckpointError, CkptdiffError
from ckptdiff.formats.checkpoint import Checkpoint, Naming, Source
from ckptdiff.formats.files import REQUESTS_IN_FLIGHT, exists, is_remote
from ckptdiff.formats.tensors import shape_of
from ckptdiff.measure import digests
from ckptdiff.measure.opening import IndexCache
from ckptdiff.pipeline.run_names import RunNamer
from ckptdiff.plan.planner import missing
from ckptdiff.records import BASE_PREFIX, CheckpointId, Known, Problem, Shapes
from ckptdiff.store.commit import Snapshot
from ckptdiff.store.publish import Header


@dataclass(frozen=True, slots=True)
class Found:
    """A checkpoint's files under a root."""

    root: str
    source: Source
    stamp: str

    @property
    def path(self) -> str:
        return printable(self.source.path)

    @property
    def location(self) -> str:
        return self.path.removeprefix(printable(self.root)).lstrip("/")


@dataclass(frozen=True, slots=True)
class Opened:
    found: Found
    place: Place
    header: Header


@dataclass(frozen=True, slots=True)
class Copy:
    """A second claim on a run's step, or a file with no step: it should be some checkpoint again."""

    found: Found
    run: str
    step: int | None
    digest: str | None = None  # if an earlier scan took it


@dataclass(slots=True)
class Survey:
    known: dict[CheckpointId, Known] = field(default_factory=dict)
    headers: dict[CheckpointId, Header] = field(default_factory=dict)  # of those that were opened
    architectures: dict[str, Shapes] = field(default_factory=dict)
    whereabouts: dict[CheckpointId, Found] = field(default_factory=dict)
    copies: list[Copy] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    aliases: Shapes = field(default_factory=dict)  # later names of tied tensors, which selectors may use
    unnamed: dict[str, tuple[int, int]] = field(default_factory=dict)  # by run: numbered states, and all
    base: CheckpointId | None = None
    runs: set[str] = field(default_factory=set)  # under the roots, now or before


class Surveyor:
    def __init__(self, snapshot: Snapshot, naming: Naming, selectors: tuple[str, ...], cache: IndexCache) -> None:
        self._naming, self._selectors, self._cache, self._snapshot = naming, selectors, cache, snapshot
        self._rows: dict[CheckpointId, dict[str, Any]] = {
            CheckpointId(row["run"], row["step"]): row for row in snapshot.read("checkpoints").iter_rows(named=True)
        }
        self._survey = survey = Survey()
        self._bases: dict[tuple[str, frozenset[str]], str] = {}
        for each, row in self._rows.items():
            survey.known[each] = Known(
                each, row["stamp"], row["architecture"], row["bytes"], frozenset(row["measured"])
            )
        for architecture, name, shape in snapshot.read("architectures").iter_rows():
            survey.architectures.setdefault(architecture, {})[name] = shape_of(shape)

    def survey(self, roots: Sequence[str], base: str | None, progress: Callable[[int, int], None]) -> Survey:
        found: dict[str, Found] = {}
        for root in roots:
            sources, problems = sources_under(root)
            if not sources and not any(row["root"] == printable(root) for row in self._rows.values()):
                raise no_checkpoints(root, problems)
            self._survey.problems += problems
            for source in sources:
                found.setdefault(source.path, Found(root, source, self._naming.stamp(source)))
        base_source = one_source(base) if base else None
        others = [each for each in found.values() if each.source != base_source] or list(found.values())
        new, lacking = self._recognise(others)
        opened = []
        for done, (each, result) in enumerate(self._open_all([*new, *lacking.values()]), 1):
            progress(done, len(new) + len(lacking))
            opened += [Opened(each, *result)] if result else []
        known_as = {each.source.path: checkpoint for checkpoint, each in lacking.items()}
        self._survey.headers = {
            known_as[o.found.source.path]: o.header for o in opened if o.found.source.path in known_as
        }
        for checkpoint in lacking.keys() - self._survey.headers.keys():
            self._survey.known[checkpoint] = replace(self._survey.known[checkpoint], source=None)
        self._claim([each for each in opened if each.found.source.path not in known_as])
        if base_source:
            self._add_base(Found(base_source.path, base_source, self._naming.stamp(base_source)))
        before = (each for each, row in self._rows.items() if row["root"] in map(printable, roots))
        self._survey.runs = {
            each.run for each in (*self._survey.whereabouts, *before) if not each.run.startswith(BASE_PREFIX)
        }
        return self._survey

    def reach(self, wanted: set[CheckpointId]) -> bool:
        """Find checkpoints of other runs under the roots that they were scanned from. Whether there were any."""
        known = self._survey.known
        elsewhere = {each for each in wanted if each.run not in self._survey.runs and known[each].source is None}
        by_stamp = {(self._rows[each]["path"], known[each].stamp): each for each in elsewhere}
        for root in {self._rows[each]["root"] for each in elsewhere}:
            with suppress(CkptdiffError):  # then its pairs are reported as missing
                for source in sources_under(root)[0]:
                    if each := by_stamp.get((printable(source.path), self._naming.stamp(source))):
                        known[each] = replace(known[each], source=source, naming=self._naming, is_borrowed=True)
        return any(known[each].source for each in elsewhere)

    def _recognise(self, found: list[Found]) -> tuple[list[Found], dict[CheckpointId, Found]]:
        """Those that the store has never seen, and those of which it lacks some rows."""
        rows = {each: row for each, row in self._rows.items() if not each.run.startswith(BASE_PREFIX)}
        by_path = {(row["path"], row["stamp"]): each for each, row in rows.items()}
        moved = self._moved(found, rows, by_path)
        copies = {
            (location, stamp): (run, step, digest)
            for run, step, location, stamp, digest, selection in self._snapshot.read("copies").iter_rows()
            if selection == selection_of(self._selectors)
        }
        survey, new, lacking, again = self._survey, [], {}, []
        for each in found:
            checkpoint = by_path.get((each.path, each.stamp)) or moved.get(each.path)
            if checkpoint:
                survey.known[checkpoint] = replace(survey.known[checkpoint], source=each.source, naming=self._naming)
                survey.whereabouts[checkpoint] = each
                if missing(self._selectors, survey.known[checkpoint].measured):
                    lacking[checkpoint] = each
            elif noted := copies.get((each.location, each.stamp)):
                again.append(Copy(each, *noted))
            else:
                new.append(each)
        for copy in again:
            # Once the file that it contradicted is gone, it has the step to itself.
            row = self._rows.get(CheckpointId(copy.run, copy.step)) if copy.step is not None else None
            alone = copy.step is not None and CheckpointId(copy.run, copy.step) not in survey.whereabouts
            if alone and (row is None or row["digest"] != copy.digest):
                new.append(copy.found)
            else:
                survey.copies.append(copy)
        return new, lacking

    def _moved(
        self, found: list[Found], rows: dict[CheckpointId, dict[str, Any]], by_path: dict[tuple[str, str], CheckpointId]
    ) -> dict[str, CheckpointId]:
        """By their new paths: those with the same place under their root, the same sizes and the same times."""
        unmoved = {each.path: by_path[each.path, each.stamp] for each in found if (each.path, each.stamp) in by_path}
        settled, taken = set(map(posixpath.dirname, unmoved)), {each.run for each in unmoved.values()}
        by_location = {(row["location"], row["stamp"]): each for each, row in rows.items() if each.run not in taken}
        by_run: dict[str, dict[CheckpointId, Found]] = defaultdict(dict)
        for each in (each for each in found if posixpath.dirname(each.path) not in settled):
            if checkpoint := by_location.pop((each.location, each.stamp), None):
                by_run[checkpoint.run][checkpoint] = each
        moved: dict[str, CheckpointId] = {}
        for hits in by_run.values():
            # Sizes and times can agree by chance. While the old files are still there, let the weights decide.
            row = rows[latest := max(hits)]
            with suppress(CheckpointError):
                if not row["digest"] or not exists(row["path"]) or self._digest(hits[latest].source) == row["digest"]:
                    moved |= {each.path: checkpoint for checkpoint, each in hits.items()}
        return moved

    def _digest(self, source: Source) -> str:
        return digests.of_checkpoint(self._cache.open(source, self._naming))

    def _open_all(self, found: list[Found]) -> Iterator[tuple[Found, tuple[Place, Header] | None]]:
        pool = ThreadPoolExecutor(REQUESTS_IN_FLIGHT)
        try:
            remote = any(is_remote(each.root) for each in found)
            yield from zip(found, (pool.map if remote else map)(self._open, found), strict=True)
        finally:
            pool.shutdown(cancel_futures=True)

    def _open(self, found: Found) -> tuple[Place, Header] | None:
        try:
            checkpoint = self._cache.open(found.source, self._naming)
        except CheckpointError as error:
            place = place_of(found.root, found.source, Stored())
            self._survey.problems.append(
                Problem(found.path, place.run, place.step, None, error.cause, printable(error.detail))
            )
            return None
        facts = checkpoint.facts
        place = place_of(found.root, found.source, Stored(facts.step, checkpoint.optimizer_step, facts.epoch))
        if numbered := sum(name.startswith("#") for name in checkpoint.states):
            self._survey.unnamed[place.run] = numbered, len(checkpoint.states)
        return place, self._header(found, checkpoint)

    def _header(self, found: Found, checkpoint: Checkpoint) -> Header:
        shapes, facts = checkpoint.shapes(), checkpoint.facts
        architecture = digests.of_shapes(shapes.items())
        self._survey.architectures.setdefault(architecture, shapes)
        if (model := (architecture, frozenset(checkpoint.buffers))) not in self._bases:
            self._bases[model] = digests.sketch_basis(checkpoint)
        self._survey.aliases |= {later: shapes[kept] for later, kept in checkpoint.ties.items() if kept in shapes}
        return Header(
            *(
                found.path,
                printable(found.root),
                found.location,
                found.stamp,
                checkpoint.layout,
                architecture,
            ),
            *(found.source.nbytes, checkpoint.optimizer_step, facts.lr, facts.loss, facts.config),
            *(checkpoint.left_out, checkpoint.ties, self._bases[model]),
        )

    def _claim(self, opened: list[Opened]) -> None:
        """Give each new checkpoint its run and step. A numbered name goes before `last` or `best`."""
        survey, by_run = self._survey, defaultdict[tuple[str, str], list[Opened]](list)
        for each in sorted(opened, key=lambda each: (not each.place.numbered, -each.header.bytes, each.found.path)):
            by_run[printable(each.found.root), each.place.run].append(each)
        roots = {each: printable(found.root) for each, found in survey.whereabouts.items()}
        namer = RunNamer(self._rows, roots, list(by_run))
        stepped = {each.run for each in self._rows if each.step}
        rewritten = {row["path"]: each for each, row in self._rows.items() if not each.run.startswith(BASE_PREFIX)}
        for (root, natural), members in by_run.items():
            sample = {each.place.step: each.found.source for each in reversed(members)}
            run = namer.name(
                root,
                natural,
                sample,
                self._digest,
            )
            has_steps = run in stepped or any(each.place.step is not None for each in members)
            for each in members:
                if each.place.step is not None:
                    checkpoint = CheckpointId(run, each.place.step)
                elif has_steps:
                    survey.copies.append(Copy(each.found, run, None))
                    continue
                else:
                    # A file with no step and no numbered neighbours is a run of its own.
                    own = each.place.stem if "/" not in each.found.location else f"{run}/{each.place.stem}"
                    alone = len(members) == 1 and CheckpointId(run, 0) not in survey.whereabouts
                    checkpoint = rewritten.get(each.found.path) or CheckpointId(run if alone else own, 0)
                if checkpoint in survey.whereabouts:
                    survey.copies.append(Copy(each.found, *checkpoint))
                else:
                    self._add(checkpoint, each.found, each.header)

    def _add(self, checkpoint: CheckpointId, found: Found, header: Header) -> None:
        survey = self._survey
        survey.known[checkpoint] = Known(
            checkpoint,
            found.stamp,
            header.architecture,
            header.bytes,
            frozenset(),
            found.source,
            self._naming,
        )
        survey.headers[checkpoint], survey.whereabouts[checkpoint] = header, found

    def _add_base(self, found: Found) -> None:
        try:
            header = self._header(found, self._cache.open(found.source, self._naming))
        except CheckpointError as error:
            raise CkptdiffError(f"--base {found.path}: {error}") from error
        place = place_of(posixpath.dirname(found.source.folder), found.source, Stored())
        is_file = found.source.path != found.source.folder
        base = CheckpointId(BASE_PREFIX + place.run + (f"/{place.stem}" if is_file or place.numbered else ""), 0)
        before = self._survey.known.get(base)
        self._add(base, found, header)
        if before and before.stamp == found.stamp:
            self._survey.known[base] = replace(self._survey.known[base], measured=before.measured)
        self._survey.base = base


def selection_of(selectors: tuple[str, ...]) -> str:
    """Which tensors a copy's digest covers."""
    return " ".join(text for text in selectors if not text.endswith("]"))

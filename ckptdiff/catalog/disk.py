"""Evidence from real files."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

from ckptdiff.catalog.continuity import CONSTANT
from ckptdiff.catalog.entry import Entry, Found, Header
from ckptdiff.catalog.evidence import EvidenceError, Fingerprint, TensorRow
from ckptdiff.catalog.listing import Listing
from ckptdiff.discover.companions import by_content
from ckptdiff.discover.folders import HYDRA
from ckptdiff.discover.places import Counters, Place, epoch_in, place_of, printable
from ckptdiff.discover.samples import sorted_out
from ckptdiff.discover.trackers import TrackerNames
from ckptdiff.discover.walk import walk
from ckptdiff.errors import CheckpointError, CkptdiffError
from ckptdiff.formats.checkpoint import Checkpoint, Source
from ckptdiff.formats.files import REQUESTS_IN_FLIGHT, exists, is_remote
from ckptdiff.kernels.devices import Demand
from ckptdiff.logs.configs import may_be_config, read_config
from ckptdiff.logs.points import LogError
from ckptdiff.measure import digests
from ckptdiff.measure.opening import IndexCache
from ckptdiff.measure.workers import devices
from ckptdiff.progress import Meter
from ckptdiff.records import CheckpointId, Job, Member, Problem, Shapes, Unit

FINGERPRINTS_KEPT = 256


class DiskEvidence:
    def __init__(
        self,
        listed: Listing,
        recall: Callable[[Entry], Fingerprint],
        indexes: IndexCache,
        meter: Meter,
        threads: int | None,
    ) -> None:
        self._listed, self._recall, self._indexes, self._meter, self._threads = listed, recall, indexes, meter, threads
        self._shapes: dict[str, Shapes] = {}
        self._bases: dict[tuple[str, frozenset[str]], str] = {}
        self._roots: dict[str, dict[str, Source]] = {}
        self._measured = lru_cache(FINGERPRINTS_KEPT)(self._measure)
        self._names = TrackerNames(listed.tracked)
        self.bytes_read = 0

    def open(self, files: Sequence[Found]) -> list[Entry | Problem]:
        self._indexes.n_expected = max(self._indexes.n_expected, len(files))
        pool, opened = ThreadPoolExecutor(REQUESTS_IN_FLIGHT), []
        try:
            for each in (pool.map if any(is_remote(found.root) for found in files) else map)(self._open, files):
                opened.append(each)
                self._meter.opened(len(opened), len(files))
        finally:
            pool.shutdown(cancel_futures=True)
        return opened

    def read(self, entry: Entry, selectors: tuple[str, ...], *, weights_only: bool) -> Fingerprint:
        assert entry.source is not None
        try:
            return self._measured(entry.source, entry.opened.sketch_basis, selectors, weights_only)
        except CheckpointError as error:
            raise EvidenceError(entry, error) from error

    def recall(self, entry: Entry) -> Fingerprint:
        return self._recall(entry)

    def settings(self, entry: Entry) -> Mapping[str, str]:
        settings: dict[str, str] = {}
        for file in self._listed.side_files:
            if posixpath.dirname(file.path).removesuffix(f"/{HYDRA}") == entry.home and may_be_config(file.path):
                with suppress(LogError, CheckpointError):  # a later stage of the scan says so
                    settings |= read_config(file)
        constants = {key: value for key, value in entry.opened.facts["optimizer"].items() if re.search(CONSTANT, key)}
        return settings | dict(entry.opened.config) | constants

    def find(self, entry: Entry) -> Source | None:
        if not entry.root or (self._listed.sees(entry.path) and not entry.is_base):
            return None
        if entry.root not in self._roots:
            self._roots[entry.root] = {}
            with suppress(CkptdiffError):  # a root that is not mounted is as good as gone
                self._roots[entry.root] = {printable(source.path): source for source in self._sources_under(entry.root)}
        source = self._roots[entry.root].get(entry.path)
        return source if source and (entry.naming or self._listed.naming).stamp(source) == entry.stamp else None

    def is_in_sight(self, entry: Entry) -> bool:
        return self._listed.sees(entry.path) or exists(posixpath.dirname(entry.home or entry.path))

    def _sources_under(self, root: str) -> list[Source]:
        walked, open_source = walk(root), partial(self._indexes.open, naming=self._listed.naming)
        return sorted_out(root, walked.sources, by_content(walked.unclaimed), (), open_source)[0]

    def _open(self, found: Found) -> Entry | Problem:
        try:
            checkpoint = self._indexes.open(found.source, self._listed.naming)
        except CheckpointError as error:
            place = self._place(found, Counters())
            return Problem(found.path, place.run, place.step, None, error.cause, printable(error.detail))
        shapes, facts = checkpoint.shapes(), checkpoint.facts
        architecture = digests.of_shapes(shapes.items())
        place = self._place(found, Counters(facts.step, checkpoint.optimizer_step, facts.epoch))
        header = Header(
            place=place,
            shapes=self._shapes.setdefault(architecture, shapes),
            roles=frozenset(checkpoint.tensors),
            config=facts.config,
            facts={
                "optimizer": facts.optimizer,
                "scheduler": facts.scheduler,
                "dtype": checkpoint.dtypes(),
                "metric": {name: repr(value) for name, value in facts.scalars.items()},
            },
            unread={printable(path): printable(why) for path, why in facts.unread.items()},
            left_out=checkpoint.left_out,
            ties=checkpoint.ties,
            sketch_basis=self._basis(architecture, checkpoint),
            is_adapter=checkpoint.lora is not None,
            n_states=len(checkpoint.states),
            n_numbered_states=sum(name.startswith("#") for name in checkpoint.states),
        )
        return Entry(
            id=CheckpointId(place.run, place.step or 0),
            home=place.home,
            root=printable(found.root),
            path=found.path,
            stamp=self._listed.naming.stamp(found.source),
            naming=self._listed.naming,
            layout=checkpoint.layout,
            architecture=architecture,
            nbytes=found.source.nbytes,
            optimizer_step=checkpoint.optimizer_step,
            lr=facts.lr,
            loss=facts.loss,
            loss_name=facts.loss_name,
            epoch=epoch_in(found.source.path) if facts.epoch is None else facts.epoch,
            logger_step=facts.logger_step,
            source=found.source,
            header=header,
        )

    def _place(self, found: Found, counters: Counters) -> Place:
        place = place_of(found.root, found.source, counters, found.context)
        return replace(place, run=self._names.named(place.run))

    def _basis(self, architecture: str, checkpoint: Checkpoint) -> str:
        if (model := (architecture, frozenset(checkpoint.buffers))) not in self._bases:
            self._bases[model] = digests.sketch_basis(checkpoint)
        return self._bases[model]

    def _measure(self, source: Source, basis: str, selectors: tuple[str, ...], weights_only: bool) -> Fingerprint:
        member = Member(CheckpointId("", 0), "", source, self._listed.naming, own=True)
        unit = Unit(Job((member,), (), selectors, weights_only=weights_only))
        result = devices("cpu", Demand(source.nbytes)).measure(unit, self._indexes, self._threads, self._meter.advance)
        self.bytes_read += result.bytes_read
        for cause, detail in result.failures.values():
            raise CheckpointError(cause, printable(detail))
        cells, sketches = result.tables["cells"], result.tables["sketches"]["sums"]
        columns = (cells[name] if isinstance(cells[name], list) else cells[name].tolist() for name in TensorRow._fields)
        rows = list(map(TensorRow._make, zip(*columns, strict=True)))
        return Fingerprint(rows, sketches[0] if len(sketches) else None, basis)

"""Measure one unit of work. The command line, Prefect and Dask all call `measure_unit`."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from ckptdiff.errors import CheckpointError
from ckptdiff.formats import files
from ckptdiff.formats.checkpoint import Checkpoint
from ckptdiff.formats.facts import count
from ckptdiff.formats.files import Reader
from ckptdiff.formats.index import as_problem
from ckptdiff.formats.tensors import shape_text
from ckptdiff.kernels.batch import Backend
from ckptdiff.kernels.devices import MAX_GPU_READERS
from ckptdiff.measure import lora, rows
from ckptdiff.measure.align import Aligner, Cell
from ckptdiff.measure.opening import IndexCache
from ckptdiff.measure.stream import Progress, Streamer
from ckptdiff.records import Columns, Unit, UnitResult
from ckptdiff.selectors import Selector

REQUESTS_IN_FLIGHT = 8


def measure_unit(
    unit: Unit,
    backend: Backend,
    cache: IndexCache,
    threads: int | None = None,
    progress: Progress = lambda _: None,
) -> UnitResult:
    with Reader() as reader:
        run = _UnitRun(unit, reader, progress)
        run.open_members(cache)
        tables = run.spectra(backend) if unit.job.spectra else run.totals(backend, threads)
        run.check_unchanged()
    failures = {index: (error.cause, error.detail) for index, error in run.failures.items()}
    return UnitResult(tables, failures, run.streamed + reader.bytes_read)


def default_threads(backend: Backend, remote: bool) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if remote:
        return REQUESTS_IN_FLIGHT
    return min(cores, MAX_GPU_READERS) if backend.name.startswith("cuda") else cores


class _UnitRun:
    def __init__(self, unit: Unit, reader: Reader, progress: Progress) -> None:
        self.unit, self.members, self.reader, self.progress = unit, unit.job.members, reader, progress
        self.remote = any(files.is_remote(member.source.path) for member in self.members)
        self.checkpoints: dict[int, Checkpoint] = {}
        self.failures: dict[int, CheckpointError] = {}
        self.streamed = 0
        self._counters: dict[tuple[int, str], int | None] = {}

    @contextmanager
    def blaming(self, member: int) -> Iterator[None]:
        try:
            with as_problem():
                yield
        except CheckpointError as error:
            self.failures.setdefault(member, error)

    def open_members(self, cache: IndexCache) -> None:
        def open_one(index: int) -> Checkpoint | None:
            with self.blaming(index):
                return cache.open(self.members[index].source, self.members[index].naming)
            return None

        with ThreadPoolExecutor(REQUESTS_IN_FLIGHT) as pool:
            opened = (pool.map if self.remote else map)(open_one, range(len(self.members)))
            self.checkpoints = {index: checkpoint for index, checkpoint in enumerate(opened) if checkpoint}

    def check_unchanged(self) -> None:
        """Rows from a file that was replaced meanwhile could be a mix of two."""
        for index, member in enumerate(self.members):
            for file in member.source.files:
                with self.blaming(index):
                    if files.stat(file.path) != file:
                        self.failures[index] = files.changed(file)

    def counter(self, member: int, name: str) -> int | None:
        if (member, name) not in self._counters:
            try:
                self._counters[member, name] = count(self.reader, self.checkpoints[member].states[name].counter)
            except CheckpointError as error:
                self.failures.setdefault(member, error)
        return self._counters.get((member, name))

    def totals(self, backend: Backend, threads: int | None) -> dict[str, Columns]:
        def advance(nbytes: int) -> None:
            self.streamed += nbytes
            self.progress(nbytes)

        groups = Aligner(self.unit, self.checkpoints, self.counter).groups()
        cells = [cell for group in groups for cell in group.cells]
        threads = threads or default_threads(backend, self.remote)
        streamer = Streamer(backend, threads, [member.own for member in self.members], self.failures)
        totals, hashes = streamer.run(groups, self.remote, advance)
        sketched = np.array(sorted({cell.member for cell in cells if cell.sketch_key >= 0}), np.int64)
        return {
            "cells": rows.cell_columns(cells, self.checkpoints, totals, hashes),
            "links": rows.link_columns(groups, totals),
            "states": rows.state_columns(groups, self.members, self.checkpoints, self.counter, totals),
            "sketches": {"member": sketched, "sums": totals.sketches[sketched]},
            **self.lora_products(cells),
        }

    def lora_products(self, cells: list[Cell]) -> dict[str, Columns]:
        places = {member.id: index for index, member in enumerate(self.members)}
        norms: list[tuple[object, ...]] = []
        distances: list[tuple[object, ...]] = []
        for layer, factors in lora.adapted_layers(cells, self.checkpoints):
            products = {}
            for factor in factors:
                with self.blaming(factor.member), np.errstate(all="ignore"):
                    if product := lora.product_of(self.reader, self.checkpoints[factor.member], layer, factor):
                        products[factor.member] = product, len(norms)
                        rows_, columns = product.shape
                        norms.append(
                            (
                                factor.member,
                                layer,
                                shape_text(product.shape),
                                rows_ * columns,
                                product.dot(product),
                            )
                        )
            for index, pair in enumerate(self.unit.job.pairs):
                if places[pair.a] in products and places[pair.b] in products:
                    (a, row_a), (b, row_b) = products[places[pair.a]], products[places[pair.b]]
                    if a.shape == b.shape:
                        with np.errstate(all="ignore"):
                            distances.append((row_a, row_b, index, a.squared_distance(b), a.dot(b)))
        if not norms:
            return {}
        return {
            "lora_cells": rows.columns_of(("member", "name", "shape", "numel", "sq"), norms),
            "lora_links": rows.columns_of(("a", "b", "pair", "sq", "dot"), distances),
        }

    def spectra(self, backend: Backend) -> dict[str, Columns]:
        from ckptdiff.measure.spectra import is_matrix, spectrum_of

        selectors = [Selector.parse(text) for text in self.unit.job.selectors]
        places = {member.id: index for index, member in enumerate(self.members)}
        references = {places[pair.b]: places[pair.a] for pair in self.unit.job.pairs}
        found = []
        for index, checkpoint in self.checkpoints.items():
            member, earlier = self.members[index], {}
            if (reference := references.get(index)) in self.checkpoints:
                spelt = self.members[reference].lined_up
                earlier = {spelt.get(name, name): t for name, t in self.checkpoints[reference].weights.items()}
            for name, tensor in checkpoint.weights.items() if member.own else ():
                key = member.lined_up.get(name, name)
                wanted = self.unit.holds(key) and any(selector.matches(name) for selector in selectors)
                if wanted and is_matrix(tensor) and name not in checkpoint.buffers:
                    changes = key in earlier and earlier[key].shape == tensor.shape
                    for target, minus in [("weight", None), *([("change", earlier[key])] if changes else [])]:
                        with self.blaming(index):
                            spectrum = spectrum_of(self.reader, tensor, minus, backend.name)
                            found.append(
                                (
                                    index,
                                    name,
                                    target,
                                    spectrum.singular_values,
                                    spectrum.sq,
                                    spectrum.is_exact,
                                )
                            )
                    self.progress(tensor.numel * tensor.dtype.itemsize)
        return {"spectra": rows.columns_of(("member", "name", "target", "singular_values", "sq", "is_exact"), found)}

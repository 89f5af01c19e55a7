"""Hands batches to the compiled kernel, from buffers that each thread reuses."""

import ctypes
import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from ckptdiff.kernels import sketch
from ckptdiff.kernels.batch import ALIGNMENT, SPAN_END, Batch
from ckptdiff.kernels.cpu import build
from ckptdiff.kernels.cpu.arguments import COMPLETE, DONE, LANES_BYTES, SOURCES
from ckptdiff.kernels.totals import Totals


def aligned(nbytes: int) -> NDArray[np.uint8]:
    memory = np.zeros(nbytes + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]


def address_of(library: str | None, *names: str) -> int | None:
    """That of the first of these C functions that the library exports."""
    exported = ctypes.CDLL(library)
    return next((ctypes.cast(exported[name], ctypes.c_void_p).value for name in names if hasattr(exported, name)), None)


class CpuAccumulator:
    def __init__(self, kernel: Any, batch: Batch, memory: NDArray[np.uint8], widest: int) -> None:
        shape = (batch.n_sketches, sketch.WIDTH)
        self._totals = replace(
            Totals.empty(len(batch.spans), len(batch.pairs), len(batch.adams), 0),
            sketches=aligned(8 * math.prod(shape)).view(np.float64).reshape(shape),
        )
        self._kernel, self._buffer = kernel, memory[: batch.nbytes]
        # In the order of `arguments`, and kept here so that the addresses stay valid.
        self._arrays: tuple[NDArray[Any], ...] = (
            *(self._buffer, batch.groups, batch.spans, batch.pairs, batch.adams, batch.epsilons),
            *(
                batch.byte_values,
                sketch.signs(),
                memory[batch.nbytes :],
                np.zeros(widest, np.int64),
                np.zeros(widest),
                aligned(LANES_BYTES),
            ),
            *(self._totals.spans, self._totals.pairs, self._totals.adams, self._totals.sketches),
        )
        counts = (len(batch.groups), batch.start, batch.chunk, *[0] * (COMPLETE + 1 - DONE))
        self._arguments = np.array([*(array.ctypes.data for array in self._arrays), *counts], np.int64)
        self._address = self._arguments.ctypes.data

    def buffer(self) -> NDArray[np.uint8]:
        return self._buffer

    def add(self, done: int) -> None:
        self._arguments[DONE] = done
        self._kernel(self._address)

    def read_all(self, sources: NDArray[np.int64], stop: NDArray[np.int64], pread: int, xxh3: int) -> list[int] | None:
        hashes = np.zeros(len(sources), np.uint64)
        self._arguments[SOURCES:COMPLETE] = sources.ctypes.data, hashes.ctypes.data, stop.ctypes.data, pread, xxh3
        self._kernel(self._address)
        return hashes.tolist() if self._arguments[COMPLETE] else None

    def finish(self) -> Totals:
        return self._totals


class CpuBackend:
    name = "cpu"
    # Smaller reads spend their time on the interpreter lock, and larger ones fall out of the cache.
    chunk_bytes = 1 << 18
    collect_every = 1

    def __init__(self, level: str | None = None) -> None:
        self._kernel = build.load(level)
        self._thread = threading.local()
        self._pread = address_of(None, "pread64", "pread")
        # xxhash's wheels export these without promising to. Without them, every batch is read from Python.
        self._xxh3 = address_of(xxhash._xxhash.__file__, "XXH3_64bits_withSeed_dispatch", "XXH3_64bits_withSeed")  # type: ignore[attr-defined]

    def begin(self, batch: Batch) -> CpuAccumulator:
        widest = int(np.diff(batch.groups[:, SPAN_END], prepend=0).max(initial=0))
        needed = batch.nbytes + widest * sketch.WIDTH * 4
        if len(getattr(self._thread, "memory", ())) <= needed:
            self._thread.memory = aligned(needed + ALIGNMENT)
        return CpuAccumulator(self._kernel, batch, self._thread.memory, widest)

    def read_and_measure(
        self, batch: Batch, sources: NDArray[np.int64], stop: NDArray[np.int64]
    ) -> tuple[Totals, list[int]] | None:
        accumulator = self.begin(batch)
        hashes = accumulator.read_all(sources, stop, self._pread, self._xxh3) if self._pread and self._xxh3 else None
        return None if hashes is None else (accumulator.finish(), hashes)

    def collect(self, handles: Sequence[Totals]) -> list[Totals]:
        return list(handles)

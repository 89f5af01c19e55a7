"""The one interface of all back ends: a batch says what lies where in a buffer, and gives totals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ckptdiff.kernels.totals import Totals

# How a span's elements are stored. `BYTE + k` is one byte, looked up in row k of `byte_values`.
F32, F64, BF16, F16, BYTE = range(5)

# Columns of `Batch.spans` and of `Batch.groups`.
OFFSET, ENCODING, SKETCH_ROW, SKETCH_KEY = range(4)
LENGTH, SPAN_END, PAIR_END, ADAM_END = range(4)

# Columns of the `sources` of `Backend.read_and_measure`. HASHED is 0 or 1.
DESCRIPTOR, POSITION, ITEMSIZE, HASHED = range(4)

ALIGNMENT = 64
DIGEST_BLOCK = 1 << 15  # elements. Part of the store's format: see `measure/digests.py`


@dataclass(frozen=True, slots=True)
class Batch:
    """Ranges of tensors that are measured together, a chunk at a time.

    A span is one tensor's place in the buffer. A group is consecutive spans of one length, with the
    pairs and Adam states among them. In a group either all spans are F64 or none is.
    """

    groups: NDArray[np.int64]
    spans: NDArray[np.int64]  # SKETCH_ROW is -1 for a span that is in no sketch
    pairs: NDArray[np.int64]  # two spans to subtract
    adams: NDArray[np.int64]  # the spans of m and v
    epsilons: NDArray[np.float64]  # for each of `adams`, the e of m / (sqrt(v) + e)
    byte_values: NDArray[np.float32]
    n_sketches: int
    start: int  # the position in its tensor of each span's first element: a multiple of 4,096
    chunk: int  # elements of each span in the buffer at a time: a multiple of 4,096
    nbytes: int


class Accumulator(Protocol):
    """One batch in progress, used by one thread."""

    def buffer(self) -> NDArray[np.uint8]:
        """The memory to fill with the next chunk of every span."""

    def add(self, done: int) -> None:
        """Measure the buffer, which holds each span from its element `done` on."""

    def finish(self) -> Any:
        """A handle for `Backend.collect`. The totals may still be on their way."""


class Backend(Protocol):
    name: str
    chunk_bytes: int  # the least of each span that is worth handing over at a time
    collect_every: int  # how many handles may wait for `collect`

    def begin(self, batch: Batch) -> Accumulator: ...

    def collect(self, handles: Sequence[Any]) -> list[Totals]: ...


@runtime_checkable
class ReadingBackend(Protocol):
    """A back end that can fill its own buffer, where each span is a plain range of an open file."""

    def read_and_measure(
        self, batch: Batch, sources: NDArray[np.int64], stop: NDArray[np.int64]
    ) -> tuple[Any, list[int]] | None:
        """A handle, and each span's sum of block hashes. None if a read fell short, or `stop[0]` was set."""

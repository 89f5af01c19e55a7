"""A tensor as lines: its rows, or its columns. Fusing, splitting, stacking and reordering move whole lines."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptdiff.formats.dtypes import DTYPES, FLOAT32
from ckptdiff.formats.files import Reader
from ckptdiff.formats.tensors import SLACK_BYTES, Shape, Tensor, View, boxes, window
from ckptdiff.pairwise.content.fingerprints import Indices, Prints, prints_of

SAMPLES = 64  # of each line
NARROWEST = 4  # and twice that in a tensor of more than two axes, so that a kernel's height is no line
READ = 1 << 20  # elements
NEAR = 1 << 16  # elements that are quicker to read than to skip


@dataclass(frozen=True, slots=True)
class TensorSheet:
    """A tensor in the shape (outer, width, inner). Line `o * inner + i` is `[o, :, i]`."""

    name: str
    tensor: Tensor
    outer: int
    width: int
    inner: int

    @property
    def n_lines(self) -> int:
        return self.outer * self.inner

    @property
    def is_rows(self) -> bool:
        return self.inner == 1

    def box(self, reader: Reader, outer: range, across: range, inner: range) -> NDArray[Any]:
        shape, strides = (len(outer), len(across), len(inner)), (self.width * self.inner, self.inner, 1)
        offset = outer.start * strides[0] + across.start * strides[1] + inner.start
        return View(self.tensor.dtype, shape, self.tensor, offset, strides).values(reader).reshape(shape)

    def take(self, reader: Reader, lines: Indices, across: range) -> NDArray[Any]:
        """Some lines, in any order, over a range of their width. Those that lie close are read together."""
        out = np.empty((len(lines), len(across)), np.float64 if self.tensor.dtype.itemsize == 8 else np.float32)
        order = np.argsort(lines, kind="stable")
        outers, inners = np.divmod(lines[order], self.inner)
        slab = self.width * self.inner
        is_far = np.diff(outers) > 1 + SLACK_BYTES // 16 // slab
        cuts = np.flatnonzero(is_far | (np.diff(outers // max(1, READ // slab)) > 0)) + 1
        for start, end in pairwise([0, *cuts.tolist(), len(lines)]):
            o, i = outers[start:end], inners[start:end]
            outer, inner = range(int(o[0]), int(o[-1]) + 1), range(int(i.min()), int(i.max()) + 1)
            step = max(1, READ // (len(outer) * len(inner)))
            for first in range(0, len(across), step):
                found = self.box(reader, outer, across[first : first + step], inner)
                out[order[start:end], first : first + step] = found[o - outer.start, :, i - inner.start]
        return out

    def sample(self, reader: Reader, lines: Indices) -> NDArray[Any]:
        """What `samples` gives for some lines, which are in order."""
        outers, inners = np.divmod(lines, self.inner)
        return self._at(reader, (outers * self.width * self.inner + inners)[:, None] + _picks(self.width) * self.inner)

    def _at(self, reader: Reader, places: Indices) -> NDArray[Any]:
        """In one read, if they lie close."""
        first, last = int(places.min()), int(places.max())
        if last - first < NEAR:
            return self.tensor.values(reader, first, last - first + 1)[places - first]
        return np.stack([self._at(reader, part) for part in places])

    def samples(self, reader: Reader) -> Iterator[NDArray[Any]]:
        """The same few values of every line, a block of lines at a time."""
        picks, slab, decode = _picks(self.width), self.width * self.inner, self.tensor.dtype.decode
        step, kind = READ // slab, f"u{self.tensor.dtype.itemsize}"
        for outer in range(0, self.outer, max(1, step)):
            if step and (self.inner < SAMPLES or self.width <= 4 * SAMPLES):
                raw = self.tensor.raw(reader, outer * slab, min(step, self.outer - outer) * slab)
                picked = raw.view(kind).reshape(-1, self.width, self.inner).take(picks, axis=1)
            else:
                slabs = range(outer, min(outer + max(1, step), self.outer))
                rows = [
                    self.tensor.raw(reader, o * slab + w * self.inner, self.inner)
                    for o in slabs
                    for w in picks.tolist()
                ]
                picked = np.concatenate(rows).view(kind)
            values = decode(picked.ravel().view(np.uint8)).reshape(-1, len(picks), self.inner)
            yield values.transpose(0, 2, 1).reshape(-1, len(picks))

    def prints(self, reader: Reader) -> Prints:
        return np.concatenate([prints_of(block) for block in self.samples(reader)])


@dataclass(slots=True, eq=False)
class Rearranged(Tensor):
    """Lines of some sheets, laid out as another sheet. A line that comes from none is zero."""

    parts: Sequence[TensorSheet | None]
    starts: Indices  # each part's first line, counted through them all
    lines: Indices

    def fill(self, reader: Reader, first: int, out: memoryview) -> None:
        for (outer, across, inner), box in boxes(self, first, out):
            n_outer, n_across, n_inner = box.shape
            wanted = self.lines.reshape(self.shape[0], -1)[outer : outer + n_outer, inner : inner + n_inner].ravel()
            owners = np.searchsorted(self.starts, wanted, side="right") - 1
            values = np.zeros((len(wanted), n_across), self.dtype.name)
            for owner in np.unique(owners[owners >= 0]).tolist():
                if part := self.parts[owner]:
                    own = owners == owner
                    values[own] = part.take(reader, wanted[own] - self.starts[owner], range(across, across + n_across))
            box.view(self.dtype.name)[...] = values.reshape(n_outer, n_inner, n_across).transpose(0, 2, 1)

    @property
    def scattered(self) -> bool:
        return True


def rearranged(like: TensorSheet, parts: Sequence[TensorSheet | None], counts: Sequence[int], lines: Indices) -> Tensor:
    dtype = DTYPES["float64"] if any(part and part.tensor.dtype.itemsize == 8 for part in parts) else FLOAT32
    starts = np.cumsum([0, *counts[:-1]])
    return window(Rearranged(dtype, (like.outer, like.width, like.inner), parts, starts, lines), 0, like.tensor.shape)


def sheets_of(name: str, tensor: Tensor) -> list[TensorSheet]:
    return [TensorSheet(name, tensor, *cut) for cut in _cuts(tensor.shape)]


@lru_cache(maxsize=1024)
def _cuts(shape: Shape) -> list[Shape]:
    """Lines run along the last axis, the one before it or the first, or along all but the first or the last."""
    sizes = [size for size in shape if size != 1]
    n = len(sizes)
    spans = [(1, n), (n - 1, n), (n - 2, n - 1), (0, 1), (0, n - 1)]
    cuts = [(math.prod(sizes[:i]), math.prod(sizes[i:j]), math.prod(sizes[j:])) for i, j in spans if 0 <= i < j]
    return [cut for cut in dict.fromkeys(cuts) if all(cut) and cut[1] >= NARROWEST * (1 if n <= 2 else 2)]


@lru_cache(maxsize=1024)
def _picks(width: int) -> Indices:
    """Pseudo-random, so that a pattern such as 2:4 sparsity does not fall on them."""
    return np.sort(np.random.default_rng(width).choice(width, min(width, SAMPLES), replace=False))

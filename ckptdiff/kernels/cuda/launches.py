"""One batch on a stage: where its tables and sums lie there, and the launches that fill them."""

import math
import threading
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ckptdiff.kernels import sketch
from ckptdiff.kernels import totals as t
from ckptdiff.kernels.batch import ALIGNMENT, ENCODING, F64, Batch
from ckptdiff.kernels.cuda import constants
from ckptdiff.kernels.cuda.kernel import measure_chunk
from ckptdiff.kernels.cuda.merge import merge_lanes
from ckptdiff.kernels.cuda.staging import CHUNK_BYTES, SUMS_BYTES, OnDevice

# Several programs for each of an H100's 132 multiprocessors. Not tuned: the kernel is five times as fast as PCIe.
PROGRAMS = 1024
# Without `maxnreg`, ptxas may spill a register to stay at 128, where two programs fit a multiprocessor.
OPTIONS = {"num_warps": 8, "enable_fp_fusion": True, "maxnreg": 255}
TALLEST_TILE = 256  # which leaves it 16 elements wide: one vector of bytes
LEAST_EPSILON = 1e-30  # float32 must hold its inverse

# Triton's interpreter patches the language in place, and its compiler is not known to be re-entrant.
# A launch only queues work, so taking turns costs microseconds.
_launching = threading.Lock()


def _starts(first: int, sizes: Sequence[int], step: int) -> list[int]:
    """Of parts that follow one another, and the end of the last. Triton compiles again for an unaligned pointer."""
    return list(accumulate(-(-size // step) * step for size in (first, *sizes)))


class Placement:
    """The tables follow the data in each chunk. The sums are the totals, and then each lane's."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.tables: tuple[NDArray[Any], ...]
        self.tables = (batch.groups, batch.spans, batch.pairs, batch.adams, batch.epsilons, batch.byte_values)
        *self.table_starts, self.nbytes = _starts(batch.nbytes, [table.nbytes for table in self.tables], ALIGNMENT)
        counts = (len(batch.spans), len(batch.pairs), len(batch.adams), batch.n_sketches)
        columns = (len(t.SPAN_COLUMNS), len(t.PAIR_COLUMNS), len(t.ADAM_COLUMNS), sketch.WIDTH)
        self.shapes = list(zip(counts, columns, strict=True))
        *self.total_starts, self.n_totals = _starts(0, list(map(math.prod, self.shapes)), 2)
        in_a_lane = [counts[0] * constants.LANE_SPAN_ROW.value, *map(math.prod, self.shapes[1:3])]
        *self.lane_starts, self.lane_size = _starts(0, in_a_lane, 2)
        self.height = max(2, 1 << (batch.widest - 1).bit_length())
        tiles = -(-min(batch.chunk, batch.longest) * self.height // constants.TILE.value)
        room = (SUMS_BYTES // 8 - self.n_totals) // self.lane_size
        self.n_lanes = min(max(1, min(tiles, PROGRAMS // len(batch.groups), constants.MOST_LANES.value)), room)

    @property
    def fits(self) -> bool:
        is_too_fine = (self.batch.epsilons > 0) & (self.batch.epsilons < LEAST_EPSILON)
        return self.nbytes <= CHUNK_BYTES and self.n_lanes > 0 and self.height <= TALLEST_TILE and not is_too_fine.any()

    def write_tables(self, chunk: NDArray[np.uint8]) -> None:
        for start, table in zip(self.table_starts, self.tables, strict=True):
            chunk[start : start + table.nbytes] = table.reshape(-1).view(np.uint8)

    def totals_in(self, sums: NDArray[np.float64]) -> t.Totals:
        parts = zip(self.total_starts, self.shapes, strict=True)
        return t.Totals(*(sums[start : start + math.prod(shape)].reshape(shape) for start, shape in parts))


class Launches:
    def __init__(self, placement: Placement, memory: OnDevice) -> None:
        self._placement, self._memory = placement, memory
        types = (*[torch.int64] * 4, torch.float64, torch.float32)
        self._tables = [
            memory.chunk[start:].view(each) for start, each in zip(placement.table_starts, types, strict=True)
        ]
        *self._totals, self._sketches = (memory.sums[start:] for start in placement.total_starts)
        self._lanes = [memory.sums[placement.n_totals + start :] for start in placement.lane_starts]
        self._widths = set((placement.batch.spans[:, ENCODING] == F64).tolist())

    def clear(self) -> None:
        placement = self._placement
        self._memory.sums[: placement.n_totals + placement.n_lanes * placement.lane_size].zero_()

    def measure(self, done: int) -> None:
        placement, batch, memory = self._placement, self._placement.batch, self._memory
        pointers = (memory.chunk, *self._tables, memory.signs, self._sketches, *self._lanes)
        numbers = (placement.lane_size, batch.start, done, batch.chunk, placement.height)
        with _launching, np.errstate(all="ignore"):
            for is_wide in self._widths:
                measure_chunk[len(batch.groups), placement.n_lanes](*pointers, *numbers, is_wide, **OPTIONS)

    def merge(self) -> None:
        placement, batch = self._placement, self._placement.batch
        numbers = (placement.lane_size, placement.n_lanes, len(batch.spans), len(batch.pairs))
        n_rows = len(batch.spans) + len(batch.pairs) + len(batch.adams)
        with _launching, np.errstate(all="ignore"):
            merge_lanes[n_rows,](*self._totals, *self._lanes, *numbers, **OPTIONS)

"""Queues batches on the GPU, and brings their totals back together."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ckptdiff.kernels import sketch
from ckptdiff.kernels.batch import LENGTH, SPAN_END, Batch
from ckptdiff.kernels.cuda import kernel
from ckptdiff.kernels.cuda.staging import Stage
from ckptdiff.kernels.totals import Totals

# Several programs for each of an H100's 132 multiprocessors. Reasoned, not tuned on a GPU.
PROGRAMS = 1024
WARPS = 8

# Triton's interpreter patches the language in place, and its compiler is not known to be re-entrant.
# A launch only queues work, so taking turns costs microseconds.
_launching = threading.Lock()


@dataclass(frozen=True, slots=True)
class Pending:
    """A batch's totals on the device: spans, pairs and Adam states by lane, then the sketches."""

    parts: tuple[torch.Tensor, ...]
    ready: Any


class CudaAccumulator:
    def __init__(self, stage: Stage, batch: Batch) -> None:
        self._stage, self._batch = stage, batch
        lengths = np.repeat(batch.groups[:, LENGTH], np.diff(batch.groups[:, SPAN_END], prepend=0))
        blocks = -(-min(batch.chunk, int(lengths.max(initial=0))) // sketch.WIDTH)
        self._lanes = max(1, min(blocks, PROGRAMS // max(1, len(batch.spans))))
        empty = Totals.empty(len(batch.spans), len(batch.pairs), len(batch.adams), batch.n_sketches)
        by_lane = [np.tile(rows, (self._lanes, 1, 1)) for rows in (empty.spans, empty.pairs, empty.adams)]
        with stage.active():
            self._tables = [stage.upload(table) for table in (batch.spans, lengths, batch.byte_values)]
            self._pairs, self._adams, self._epsilons, self._signs = map(
                stage.upload, (batch.pairs, batch.adams, batch.epsilons, sketch.signs())
            )
            self._totals = tuple(map(stage.upload, (*by_lane, empty.sketches)))

    def buffer(self) -> NDArray[np.uint8]:
        return self._stage.free_slot(self._batch.nbytes).host.numpy()[: self._batch.nbytes]

    def add(self, done: int) -> None:
        with self._stage.active():
            data = self._stage.send(self._batch.nbytes)
        self.launch(data, done)

    def launch(self, data: torch.Tensor, done: int) -> None:
        batch = self._batch
        of_spans, of_pairs, of_adams, sketches = self._totals
        launches = (
            (kernel.measure_spans, of_spans, (self._signs, sketches, batch.start)),
            (kernel.measure_pairs, of_pairs, (self._pairs,)),
            (kernel.measure_adams, of_adams, (self._adams, self._epsilons)),
        )
        with self._stage.active(), _launching, np.errstate(all="ignore"):
            for function, rows, extra in launches:
                if rows.shape[1]:
                    grid = (rows.shape[1], self._lanes)
                    function[grid](data, *self._tables, rows, *extra, done, batch.chunk, num_warps=WARPS)

    def finish(self) -> Pending:
        return Pending(self._totals, self._stage.mark())


class CudaBackend:
    chunk_bytes = 1 << 22
    # More than a unit has unless it holds dozens of runs, and few enough to bound device memory.
    collect_every = 128

    def __init__(self, device: str) -> None:
        self.name = device
        self._device = torch.device(device)
        self._thread = threading.local()

    def begin(self, batch: Batch) -> CudaAccumulator:
        if not hasattr(self._thread, "stage"):
            self._thread.stage = Stage(self._device)
        return CudaAccumulator(self._thread.stage, batch)

    def collect(self, handles: Sequence[Pending]) -> list[Totals]:
        for handle in handles:
            if handle.ready is not None:
                handle.ready.synchronize()
        parts = [part for handle in handles for part in handle.parts]
        flat = torch.split(torch.cat([part.flatten() for part in parts]).cpu(), [part.numel() for part in parts])
        arrays = [values.reshape(part.shape).numpy() for values, part in zip(flat, parts, strict=True)]
        return [_fold_lanes(*arrays[i : i + 4]) for i in range(0, len(arrays), 4)]


def _fold_lanes(*arrays: NDArray[np.float64]) -> Totals:
    spans, pairs, adams, sketches = arrays
    totals = Totals(spans[0], pairs[0], adams[0], sketches)
    for lane in range(1, len(spans)):
        totals.merge(Totals(spans[lane], pairs[lane], adams[lane], sketches[:0]), sketches=slice(0))
    return totals

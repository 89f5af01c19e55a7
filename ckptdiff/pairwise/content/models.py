"""One side of a match: its weights as they lie in the file."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ckptdiff.errors import CheckpointError, CkptdiffError
from ckptdiff.formats.checkpoint import Checkpoint
from ckptdiff.formats.codes import Decoded
from ckptdiff.formats.files import Reader
from ckptdiff.formats.tensors import Restored, Tensor, is_matrix
from ckptdiff.sorting import natural

Result = TypeVar("Result")

BATCH_ELEMENTS = 1 << 21  # what a thread takes at a time
SMALL = 1 << 15  # for tensors this small on average, threads only contend for the interpreter


@dataclass(frozen=True, slots=True)
class ContentModel:
    checkpoint: Checkpoint
    tensors: dict[str, Tensor]  # in natural order
    threads: int

    def is_parameter(self, name: str) -> bool:
        tensor = self.tensors[name]
        return name not in self.checkpoint.buffers or (tensor.dtype.name == "int8" and is_matrix(tensor))

    def as_stored(self, name: str) -> dict[str, Tensor]:
        """A tensor, and the scales that it was decoded with."""
        tensor = self.tensors[name]
        return {name: tensor, **(tensor.beside if isinstance(tensor, Decoded) else {})}

    def matrices(self) -> list[str]:
        return [name for name, tensor in self.tensors.items() if is_matrix(tensor)]

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        try:
            with Reader() as reader, np.errstate(all="ignore"):
                yield reader
        except CheckpointError as error:
            raise CkptdiffError(f"{self.checkpoint.source.path}: {error}") from error

    def each(self, work: Callable[[Reader, str], Result], names: Sequence[str]) -> list[Result]:
        """The work for each of some tensors, on threads."""
        batches: list[list[str]] = []
        load = total = 0
        for name in names:
            if not batches or load >= BATCH_ELEMENTS:
                batches.append([])
                load = 0
            batches[-1].append(name)
            load, total = load + self.tensors[name].numel, total + self.tensors[name].numel

        def run(batch: list[str]) -> list[Result]:
            with self.reading() as reader:
                return [work(reader, name) for name in batch]

        with ThreadPoolExecutor(self.threads if total > SMALL * len(names) else 1) as pool:
            return [result for results in pool.map(run, batches) for result in results]


def model_of(checkpoint: Checkpoint, threads: int) -> ContentModel:
    stored = {name: t.stored if isinstance(t, Restored) else t for name, t in checkpoint.weights.items()}
    return ContentModel(checkpoint, {name: stored[name] for name in sorted(stored, key=natural)}, threads)


def stored_dtype(tensor: Tensor) -> str:
    return tensor.kind if isinstance(tensor, Decoded) else tensor.dtype.name

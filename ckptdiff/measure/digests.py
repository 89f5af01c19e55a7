"""Digests name content, not files. Every rule here is part of the store's format."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import xxhash

from ckptdiff.formats.checkpoint import Checkpoint
from ckptdiff.formats.files import Reader
from ckptdiff.formats.index import as_problem
from ckptdiff.formats.tensors import Shape, Tensor, shape_text
from ckptdiff.kernels.batch import DIGEST_BLOCK as BLOCK
from ckptdiff.names import EMBEDDING, common_prefix
from ckptdiff.selectors import Selector

MASK = (1 << 64) - 1


def of_blocks(raw: memoryview, first: int, itemsize: int) -> int:
    """Each block's hash, seeded by its index, added up: so any chunking gives the same sum."""
    size, index = BLOCK * itemsize, first // BLOCK
    if len(raw) <= size:
        return xxhash.xxh3_64_intdigest(raw, index)
    return sum(xxhash.xxh3_64_intdigest(raw[at : at + size], index + at // size) for at in range(0, len(raw), size))


@lru_cache(maxsize=4096)
def of_kind(dtype: str, shape: Shape) -> int:
    """Added to the blocks' sum, since equal bytes in another shape or dtype are another tensor."""
    return xxhash.xxh3_64_intdigest((dtype + shape_text(shape)).encode())


def of_tensor(reader: Reader, tensor: Tensor) -> int:
    total, step = of_kind(tensor.dtype.name, tensor.shape), 32 * BLOCK
    for first in range(0, tensor.numel, step):
        raw = tensor.raw(reader, first, min(step, tensor.numel - first))
        total += of_blocks(raw.data, first, tensor.dtype.itemsize)
    return total & MASK


def of_weights(digests: Mapping[str, int], ties: Mapping[str, str]) -> str:
    """A checkpoint's digest, from those of its weights under their names.

    It does not matter whether a tie was stored as an alias or twice, nor what prefix all names have.
    """
    named = {**digests, **{later: digests[kept] for later, kept in counted_ties(ties).items() if kept in digests}}
    prefix = common_prefix(named)
    total = sum(xxhash.xxh3_64_intdigest(name.removeprefix(prefix).encode(), digest) for name, digest in named.items())
    return f"{total & MASK:016x}"


def counted_ties(ties: Mapping[str, str]) -> dict[str, str]:
    """A head that is tied to an embedding is often not stored at all, so its name must not count."""
    return {later: kept for later, kept in ties.items() if not EMBEDDING.search(kept)}


def of_checkpoint(checkpoint: Checkpoint, selectors: Sequence[Selector] = ()) -> str:
    """Read the weights, or the selected ones, for their digest alone."""
    chosen = [name for name in checkpoint.weights if not selectors or any(s.matches(name) for s in selectors)]
    with Reader() as reader, as_problem():
        return of_weights({name: of_tensor(reader, checkpoint.weights[name]) for name in chosen}, checkpoint.ties)


def of_shapes(shapes: Iterable[tuple[str, Shape]]) -> str:
    return xxhash.xxh3_64_hexdigest("\0".join(sorted(name + shape_text(shape) for name, shape in shapes)).encode())


def sketched_names(checkpoint: Checkpoint) -> dict[str, str]:
    """The weights that make up the whole model, and the name that keys each one's part of the sketch."""
    names = [name for name in checkpoint.weights if name not in checkpoint.buffers]
    prefix = common_prefix(names)
    return {name: name.removeprefix(prefix) for name in names}


def sketch_basis(checkpoint: Checkpoint) -> str:
    """Equal for checkpoints whose sketches may be compared."""
    return of_shapes((key, checkpoint.weights[name].shape) for name, key in sketched_names(checkpoint).items())

"""Tied weights count once, whether they were stored as an alias or twice."""

import re
from itertools import combinations

from ckptdiff.formats.files import Reader
from ckptdiff.formats.tensors import Tensor
from ckptdiff.names import EMBEDDING, HEAD

MOST_SUSPECTS = 16
HINTS = re.compile("emb|wte|shared|token|head|out|decoder|vocab")  # a quick way past most names


def aliases(weights: dict[str, Tensor]) -> dict[str, str]:
    """Each later name of one storage, and the first. An embedding goes before its head in any order."""
    groups: dict[object, list[str]] = {}
    for name, tensor in weights.items():
        if 0 not in tensor.shape:
            groups.setdefault(tensor.identity(), []).append(name)
    ties: dict[str, str] = {}
    for names in groups.values():
        if len(names) > 1:
            kept = min(names, key=_rank)
            ties |= {name: kept for name in names if name != kept}
    return ties


def copies(reader: Reader, weights: dict[str, Tensor]) -> dict[str, str]:
    """The same for embeddings and heads that were written out in full under each name, as DCP does.

    Other equal tensors are not taken for ties: cloned layers start out equal, and then part.
    """
    matrices = (name for name in filter(HINTS.search, weights) if len(weights[name].shape) == 2 and weights[name].numel)
    suspects = [name for name in matrices if _rank(name) < 2 or (name.count(".") < 5 and HEAD.search(name))]
    ties: dict[str, str] = {}
    for kept, other in combinations(sorted(suspects, key=lambda name: (_rank(name), name))[:MOST_SUSPECTS], 2):
        comparable = _rank(kept) < 2 and kept not in ties and other not in ties
        if comparable and equal(reader, weights[kept], weights[other]) and _varies(reader, weights[kept]):
            ties[other] = kept
    return ties


def equal(reader: Reader, a: Tensor, b: Tensor, most: int | None = None) -> bool:
    """Compares bytes, in pieces that start small, since tensors that differ do so at once."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    first, count, numel = 0, 1024, min(a.numel, most or a.numel)
    while first < numel:
        count = min(count, numel - first)
        if a.raw(reader, first, count).tobytes() != b.raw(reader, first, count).tobytes():
            return False
        first, count = first + count, min(8 * count, 1 << 21)
    return True


def _varies(reader: Reader, tensor: Tensor) -> bool:
    """Two tensors that were both initialised to zero are not tied. The first rows may be padding."""
    count = min(tensor.numel, 1024)
    values = tensor.values(reader, tensor.numel - count, count)
    return bool((values != values[0]).any())


def _rank(name: str) -> int:
    """T5's `shared` first, then other embeddings, then the rest."""
    if not EMBEDDING.search(name) or HEAD.search(name):
        return 2
    return 0 if name.endswith("shared.weight") else 1

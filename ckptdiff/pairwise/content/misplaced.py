"""Tensors that were found in A, but not in their own place: in another layer, expert, or part of a layer."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ckptdiff.formats.tensors import is_matrix
from ckptdiff.names import family_of, numbers_in
from ckptdiff.pairwise.content.models import ContentModel
from ckptdiff.pairwise.content.origins import NO_LINE, PERMUTE, SPLIT, Match, Origin
from ckptdiff.sorting import natural

PARTS = {
    "query": "q|wq|query",
    "key": "k|wk|key",
    "value": "v|wv|value",
    "attention's output": "o",
    "gate": "gate",
    "up projection": "up",
    "down projection": "down",
}
FUSED = {"qkv": "q_k_v", "wqkv": "q_k_v", "kv": "k_v"}
# Some libraries count the rising half of a U-Net from its other end.
RISING = re.compile(r"(^|\.)up(_blocks)?\.\d")
Odd = Iterator[tuple[str, str]]


def misplaced(b: ContentModel, matches: Mapping[str, Match]) -> Odd:
    origins = {name: m.origin for name, m in matches.items() if b.is_parameter(name) and not m.origin.is_ambiguous}
    matrices = {name: origin for name, origin in origins.items() if is_matrix(b.tensors[name])}
    yield from _in_another_part(matrices)
    yield from _out_of_order(matrices)
    for name, origin in matrices.items():
        if _are_out_of_order(origin.sources) or _has_moved_slabs(b.tensors[name].shape, origin):
            yield name, "stacks its experts or layers in another order than A has them"


def _out_of_order(origins: Mapping[str, Origin]) -> Odd:
    """Layers may be left out or repeated on purpose. Where each is taken once, their order must be kept."""
    families = defaultdict(list)
    for name in sorted(origins, key=natural):
        if numbers_in(name) and not RISING.search(name):
            families[family_of(name), family_of(origins[name].sources[0])].append(name)
    for names in families.values():
        places = [(natural(origins[name].sources[0]), _first_line(origins[name])) for name in names]
        in_order = sorted(places)
        if all(map(tuple.__ne__, in_order, in_order[1:])):
            for name, place, due in zip(names, places, in_order, strict=True):
                if place != due:
                    yield (
                        name,
                        f"comes from {origins[name].sources[0]}, which is out of order{_as_text(names, origins)}",
                    )


def _as_text(names: Sequence[str], origins: Mapping[str, Origin]) -> str:
    sources = [origins[name].sources[0] for name in names]
    return (
        ", as if the numbers had been sorted as text" if sources == sorted(sources) and len(set(sources)) > 10 else ""
    )


def _are_out_of_order(sources: Sequence[str]) -> bool:
    families = defaultdict(list)
    for source in sources:
        families[family_of(source)].append(source)
    return any(names != sorted(names, key=natural) for names in families.values())


def _has_moved_slabs(shape: Sequence[int], origin: Origin) -> bool:
    """Of a stack that comes from a stack: whole slabs changed places."""
    if len(shape) != 3 or origin.steps != (PERMUTE,) or origin.lines is None or len(origin.lines) % shape[0]:
        return False
    slabs = origin.lines.reshape(shape[0], -1)
    return bool((np.diff(slabs) == 1).all() and (np.diff(slabs[:, 0]) < 0).any() and shape[-1] > shape[0])


def _in_another_part(origins: Mapping[str, Origin]) -> Odd:
    """Only where the names on both sides say which part they are."""
    cut: dict[str, list[str]] = defaultdict(list)
    for name, origin in origins.items():
        ours, theirs = _parts(name), [part for source in origin.sources for part in _parts(source)]
        if SPLIT in origin.steps:
            cut[origin.sources[0]] += [name] if len(ours) == 1 and len(origin.sources) == 1 else []
        elif ours != (theirs := list(dict.fromkeys(theirs))) and (
            len(ours) == len(theirs) == 1 or sorted(ours) == sorted(theirs)
        ):
            yield (
                name,
                f"is the {', '.join(ours)} by its name, but comes from the {', '.join(theirs)}, {origin.sources[0]}",
            )
    for source, names in cut.items():
        names, theirs = sorted(names, key=lambda name: _first_line(origins[name])), _parts(source)
        if sorted(ours := [_parts(name)[0] for name in names]) == sorted(theirs):
            for name, part, due in zip(names, ours, theirs, strict=True):
                if part != due:
                    yield name, f"is the {part} by its name, but comes from where {source} has the {due}"


def _parts(name: str) -> list[str]:
    """That its own module's name has, in their order."""
    module = re.sub(r"[./](weight|kernel)$", "", name).replace("/", ".").rpartition(".")[2]
    words = "_".join(FUSED.get(word, word) for word in module.lower().split("_")).split("_")
    return [part for word in words for part, spellings in PARTS.items() if word in spellings.split("|")]


def _first_line(origin: Origin) -> int:
    return 0 if origin.lines is None else int(origin.lines.min(where=origin.lines != NO_LINE, initial=1 << 62))

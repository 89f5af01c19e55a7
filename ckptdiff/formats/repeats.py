"""Sets of tensors that repeat the model's shapes, under any name. One may be an average, and two are moments."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from ckptdiff.formats import labels
from ckptdiff.formats.checkpoint import EMA, UNKNOWN_ROLE, WEIGHT, Contents
from ckptdiff.formats.files import Reader
from ckptdiff.formats.optimizers.moments import sample_of
from ckptdiff.formats.repeated_moments import Column, Shapes, repeated_twice, take_moments
from ckptdiff.formats.tensors import Tensor
from ckptdiff.names import is_buffer


def sift(reader: Reader, contents: Contents, numbers: Mapping[str, Any], of_modules: Collection[str] = ()) -> None:
    """Move each out of the weights.

    `numbers` has the plain numbers among the tensors, by key. What is in a module's own state dict is no moment.
    """
    weights = contents.tensors.get(WEIGHT, {})
    floats = {key: t.shape for key, t in weights.items() if isinstance(t, Tensor) and t.dtype.floating}
    for copies in repeated_twice(tuple(floats.items())):
        if all(
            key in weights and key not in of_modules for column in copies.columns.values() for key in column.values()
        ):
            take_moments(reader, contents, copies, numbers)
    for name, column in _repeated_once(tuple((key, shape) for key, shape in floats.items() if key in weights)).items():
        _take_copy(reader, contents, name, column)
    if contents.tensors.get(EMA) and weights.keys().isdisjoint(contents.tensors[EMA]):
        contents.tensors[EMA] = _under_names_of(weights, contents.tensors[EMA])


@lru_cache(maxsize=16)
def _repeated_once(listed: Shapes) -> dict[str, Column]:
    """By their first segments: those that repeat a model which has no name of its own, by name or in order."""
    shapes, columns = dict(listed), defaultdict[str, Column](dict)
    for key in shapes:
        copy, _, name = key.partition(".")
        columns[copy][name] = key
    lists = {copy for copy, column in columns.items() if all(map(str.isdigit, column)) and len(column) > 1}
    named = {c for c, column in columns.items() if all(shapes.get(name) == shapes[key] for name, key in column.items())}
    model = [key for key in shapes if key.partition(".")[0] not in lists | named and not is_buffer(key, shapes[key])]
    found = {}
    for copy in (copy for copy in columns if copy in lists | named and model):
        keys = list(columns[copy].values())
        if copy in lists and [shapes[key] for key in keys] == [shapes[key] for key in model]:
            found[copy] = dict(zip(model, keys, strict=True))
        elif copy in named and columns[copy].keys() >= set(model):
            found[copy] = columns[copy]
    return found


def _take_copy(reader: Reader, contents: Contents, copy: str, column: Column) -> None:
    """A second network stays among the weights: one that is named or trained as such, or has the first one's scale."""
    weights = contents.tensors[WEIGHT]
    n_trained = sum(len(optimizer.get("state") or ()) for optimizer in contents.optimizers)
    if labels.is_network(copy) or n_trained > len(column):
        return
    ours, theirs = (sample_of(reader, [weights[key] for key in keys]) for keys in (column.values(), column))
    with np.errstate(all="ignore"):
        is_near = np.corrcoef(np.concatenate(ours), np.concatenate(theirs))[0, 1] > 0.5
        ratios = np.array([np.linalg.norm(x) / np.linalg.norm(y) for x, y in zip(ours, theirs, strict=True)])
    is_of_one_scale = bool(np.median(np.abs(np.log(ratios + 1e-30))) < np.log(3))
    if is_of_one_scale and not is_near:
        return
    role = EMA if is_of_one_scale and EMA not in contents.tensors else f"{UNKNOWN_ROLE}_{copy}"
    names = {key: name for name, key in column.items()}
    held = [key for key in weights if key.startswith(f"{copy}.")]
    contents.tensors[role] = {names.get(key, key.removeprefix(f"{copy}.")): weights.pop(key) for key in held}
    verdict = "its values are close to theirs" if is_of_one_scale else "nothing shows what it is"
    contents.evidence[role] = f"{copy} repeats the weights' shapes, and {verdict}"


def _under_names_of(weights: Mapping[str, Any], average: dict[str, Any]) -> dict[str, Any]:
    """An average may be saved with its bookkeeping, with the model again beside it, or as a list."""
    floats = tuple((key, t.shape) for key, t in weights.items() if isinstance(t, Tensor) and t.dtype.floating)
    inner = {f"_.{key}" if key.isdigit() else key: t for key, t in average.items() if isinstance(t, Tensor) and t.shape}
    found = _repeated_once((*floats, *((key, t.shape) for key, t in inner.items() if t.dtype.floating)))
    found = {copy: column for copy, column in found.items() if inner.keys() >= set(column.values())}
    if not (chosen := [copy for copy in found if len(found) == 1 or labels.AVERAGE.search(copy)]):
        return average
    counters = {name: average[key] for name in weights if (key := f"{chosen[0]}.{name}") in average}
    return counters | {name: inner[key] for name, key in found[chosen[0]].items()}

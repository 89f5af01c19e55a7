"""Adam's moments under any name: two sets of tensors that repeat the model's shapes, as `opt.m.*` and `opt.v.*`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ckptdiff.formats import labels
from ckptdiff.formats.checkpoint import UNKNOWN_ROLE, WEIGHT, Contents
from ckptdiff.formats.files import Reader
from ckptdiff.formats.flat import COUNTERS
from ckptdiff.formats.optimizers import kinds, order
from ckptdiff.formats.optimizers.moments import moments_among
from ckptdiff.formats.tensors import Shape, Tensor
from ckptdiff.names import LEARNT
from ckptdiff.sorting import natural

DEEPEST = 4  # segments of a key before the one that names a copy
MOST_COPIES = 4
LEAST_SHARE = 0.25  # of the model's elements, which a copy under the weights' own names must cover
NUMBERED = re.compile(r"(arr_)?[0-9]{1,6}")
Shapes = tuple[tuple[str, Shape], ...]
Column = dict[str, str]  # one copy: by the name or number of a parameter, the key of its tensor


class Copies(NamedTuple):
    """Columns with the same names and shapes."""

    owner: str  # what all their keys start with
    columns: dict[str, Column]


@lru_cache(maxsize=16)  # the checkpoints of a study have the same names
def repeated_twice(listed: Shapes) -> list[Copies]:
    shapes = dict(listed)
    if len(shapes) > 1 and all(map(NUMBERED.fullmatch, shapes)):
        return list(_in_one_list(shapes))
    found, total = [], Counter(shapes.values())
    for copies in (*_side_by_side(shapes, _at_the_end), *_side_by_side(shapes, _on_the_way)):
        copy, column = next(iter(copies.columns.items()))
        one = Counter(shapes[key] for key in column.values())
        # At the top of a checkpoint, a third copy is the model.
        n_copies = 2 if all(key.startswith(f"{copy}.") for key in column.values()) else len(copies.columns)
        rest = total - Counter({shape: count * n_copies for shape, count in one.items()})
        is_a_list = len(column) > 1 and all(map(str.isdigit, column))  # which may leave out a large frozen backbone
        fits = one <= rest and (is_a_list or _size(one) >= LEAST_SHARE * _size(rest))
        is_all_there_is = n_copies == 2 and set(rest) <= {(), (1,)}  # beside counters and settings
        if (fits or is_all_there_is) and any(math.prod(shape) > max(shape, default=1) for shape in one):
            found.append(copies)
    return found


def _at_the_end(segments: list[str]) -> Iterator[tuple[str, str, str]]:
    """The owner, the copy and the parameter of `opt.3.m`, and of `fc.weight.m`."""
    if len(segments) > 1 and not LEARNT.fullmatch(segments[-1]):
        cut = -2 if segments[-2].isdigit() else 0
        yield "".join(f"{each}." for each in segments[:cut]), segments[-1], ".".join(segments[cut:-1])


def _on_the_way(segments: list[str]) -> Iterator[tuple[str, str, str]]:
    """Those of `opt.m.fc.weight`."""
    for at in range(min(DEEPEST, len(segments) - 1)):
        yield "".join(f"{each}." for each in segments[:at]), segments[at], ".".join(segments[at + 1 :])


def _side_by_side(
    shapes: dict[str, Shape], readings: Callable[[list[str]], Iterator[tuple[str, str, str]]]
) -> Iterator[Copies]:
    columns: dict[tuple[str, str], Column] = defaultdict(dict)
    for key in shapes:
        for owner, copy, name in readings(key.split(".")):
            columns[owner, copy][name] = key
    alike: dict[tuple[str, object], dict[str, Column]] = defaultdict(dict)
    for (owner, copy), column in columns.items():
        alike[owner, frozenset((name, shapes[key]) for name, key in column.items())][copy] = column
    return (Copies(owner, copies) for (owner, _), copies in alike.items() if 2 <= len(copies) <= MOST_COPIES)


def _in_one_list(shapes: dict[str, Shape]) -> Iterator[Copies]:
    """A list of arrays that ends with the moments, one after the other or in turns. The longest come first."""
    keys = sorted((key for key in shapes if shapes[key]), key=natural)
    listed = [shapes[key] for key in keys]
    for n in range(min(len(keys) // 3, 2000), 0, -1):
        for first, second in (
            (slice(-2 * n, -n), slice(-n, None)),
            (slice(-2 * n, None, 2), slice(1 - 2 * n, None, 2)),
        ):
            is_repeated = listed[-1] == listed[first][-1] and listed[first] == listed[second]
            if is_repeated and 6 * n >= len(keys) and order.by_order(listed[: -2 * n], [listed[first]]):
                yield Copies(
                    "", {str(at): dict(zip(map(str, range(n)), keys[at], strict=True)) for at in (first, second)}
                )


def take_moments(reader: Reader, contents: Contents, copies: Copies, numbers: Mapping[str, Any]) -> None:
    weights, names = contents.tensors[WEIGHT], list(next(iter(copies.columns.values())))
    tensors = {copy: [weights[column[name]] for name in names] for copy, column in copies.columns.items()}
    keys = {key for column in copies.columns.values() for key in column.values()}
    # The layers of a model that has diverged are blank too.
    are_layers = len(names) < 2 or any(copy.isdigit() or labels.is_network(copy) for copy in tensors)
    is_no_layer = not (are_layers and any(map(LEARNT.search, keys)))
    modules = {key.rpartition(".")[0] for key in keys} - {""}
    shares_a_module = any(
        key.rpartition(".")[0] in modules and _is_array(weights[key]) for key in weights.keys() - keys
    )
    if shares_a_module or not (roles := moments_among(reader, tensors, may_be_blank=is_no_layer)):
        return
    if copies.owner:  # a further copy there, such as AMSGrad's, is state too
        roles = {copy: f"{UNKNOWN_ROLE}_{copy}" for copy in tensors if not labels.GENERIC.fullmatch(copy)} | roles
    states = {name: {role: weights.pop(copies.columns[copy][name]) for copy, role in roles.items()} for name in names}
    counters = _take_counters(weights, copies, numbers)
    for name, state in states.items():
        state["step"] = counters.get(f"{copies.owner}{name}", next(iter(counters.values()), None))
    is_numbered = all(name.isascii() and name.isdigit() and len(name) < 6 for name in names)
    params = list(range(max(map(int, names)) + 1)) if is_numbered else names
    contents.optimizers.append({"state": states, "param_groups": [{"params": params, kinds.ROLES_INFERRED: True}]})
    contents.in_model_order |= all(map(NUMBERED.fullmatch, weights))


def _take_counters(weights: dict[str, Any], copies: Copies, numbers: Mapping[str, Any]) -> dict[str, Any]:
    """By what each lies in. The optimizer's other single numbers, such as its rate, are no weights either."""
    first = min((key for column in copies.columns.values() for key in column.values()), key=natural)
    if NUMBERED.fullmatch(first):  # what follows the model in a list, of which the last integer counts the steps
        last = max((key for key in weights if _is_array(weights[key])), key=natural)
        after = {key: weights.pop(key) for key in list(weights) if natural(key) > natural(last)}
        integers = (t for key, t in reversed(after.items()) if isinstance(t, Tensor) and "int" in t.dtype.name)
        return {"": next(integers, None)}
    owner = copies.owner.partition(".")[0] + "." * bool(copies.owner)
    is_own = not any(key.startswith(owner) and _is_array(tensor) for key, tensor in weights.items())
    small = {key: weights.pop(key) for key in list(weights) if is_own and key.startswith(owner)}
    named = ((*key.rpartition("."), value) for key, value in (small | dict(numbers)).items() if key.startswith(owner))
    return {where: value for where, _, leaf, value in named if leaf in COUNTERS}


def _is_array(tensor: Any) -> bool:
    return getattr(tensor, "numel", 0) > 1


def _size(shapes: Counter[Shape]) -> int:
    return sum(math.prod(shape) * count for shape, count in shapes.items())

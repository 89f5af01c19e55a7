"""Tell the models, averages and optimizers in a saved object apart."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from ckptdiff.formats import flat, limits, repeats
from ckptdiff.formats.checkpoint import WEIGHT, Contents
from ckptdiff.formats.containers.dtensor import Shard
from ckptdiff.formats.containers.pickles import Record, mapping
from ckptdiff.formats.containers.safetensors import SortedTensors
from ckptdiff.formats.facts import MAIN_CONFIG_KEYS, OTHER_CONFIG_KEYS, facts_of
from ckptdiff.formats.files import Reader
from ckptdiff.formats.optimizers.state import as_state_dict
from ckptdiff.formats.scalars import is_a_fact, scalars_of
from ckptdiff.formats.tensors import Learnt, Tensor, Unreadable
from ckptdiff.sorting import natural

LEAVES = (Tensor, Unreadable, Shard)
CONFIGS = {*MAIN_CONFIG_KEYS, *OTHER_CONFIG_KEYS} - {"opt"}  # which is options to some, and an optimizer to others
BOOKKEEPING = re.compile(
    r"(^|_)(rng|random|sched\w*|scaler|sampler|data_?loader|loops|callbacks|metrics?|history|loss(es)?|amp"
    r"|train_state|trainer_state|extra_state|averaging_state)($|_)",
    re.IGNORECASE,
)
ROLES = {
    "ema": flat.AVERAGE,
    "master": re.compile(r"(^|_)master($|_)"),
    "grad": re.compile(r"^(grads?|gradients?)$"),
}
# What is left of a key without these words is the model's own name, if it has one.
GENERIC = re.compile(
    r"(?<![^_])(state_dicts?|statedict|state|models?|module|net|network|weights|params|app|sd)(?![^_])"
)


@dataclass(slots=True)
class _Part:
    path: tuple[str, ...]
    tensors: dict[str, Any]
    ordered: bool
    buffers: set[str] = field(default_factory=set)
    is_of_a_module: bool = False  # so all of it is the model's
    counters: dict[str, int] = field(default_factory=dict)  # the plain numbers among its tensors that count steps


class _Search:
    def __init__(self) -> None:
        self.parts: list[_Part] = []
        self.optimizers: list[dict[Any, Any]] = []
        self._budget = limits.Budget()
        self._open: set[int] = set()

    def spend(self, keys: Collection[Any], depth: int, prefix: int) -> None:
        """`prefix` is the length of what goes before each of these keys in a tensor's name."""
        if depth > limits.DEPTH:
            raise limits.exceeded("the depth of its nesting", limits.DEPTH)
        self._budget.spend(len(keys) + 1, prefix * (len(keys) + 1) + sum(len(k) for k in keys if type(k) is str))

    def visit(self, node: Any, path: tuple[str, ...]) -> None:
        if id(node) in self._open:
            return
        if isinstance(node, list | tuple):
            # A long list of numbers, such as a loss history, is not worth a visit to each.
            children: dict[Any, Any] = (
                dict(enumerate(node)) if node and not isinstance(node[0], int | float | str) else {}
            )
        else:
            children = mapping(node)
        self.spend(children, len(path), sum(map(len, path)))
        if (optimizer := as_state_dict(children)) is not None:
            self._budget.spend(sum(1 + len(mapping(state)) for state in mapping(optimizer.get("state")).values()))
            self.optimizers.append(optimizer)
        elif isinstance(node, Record) and "_modules" in children:
            self.parts.append(part := _Part(path, {}, ordered=True, is_of_a_module=True))
            self.add_module(node, "", part, len(path))
        else:
            self._open.add(id(node))
            self.visit_children(node, children, path)
            self._open.remove(id(node))

    def visit_children(self, node: Any, children: dict[Any, Any], path: tuple[str, ...]) -> None:
        named = {str(key): child for key, child in children.items() if isinstance(key, str | int)}
        if tensors := {key: child for key, child in named.items() if isinstance(child, LEAVES)}:
            counters = {key: named[key] for key in flat.COUNTERS if type(named.get(key)) is int}
            is_of_a_module, ordered = getattr(node, "from_module", False), _keeps_order(node, list(tensors))
            self.parts.append(_Part(path, tensors, ordered, is_of_a_module=is_of_a_module, counters=counters))
        for key, child in named.items():
            if isinstance(child, dict | list | tuple | Record) and key not in CONFIGS and not BOOKKEEPING.search(key):
                self.visit(child, (*path, key[:200]))

    def add_module(self, module: Record, prefix: str, part: _Part, depth: int) -> None:
        """As `Module.state_dict()` does: parameters, then persistent buffers, then children."""
        fields = module.fields
        transient = fields.get("_non_persistent_buffers_set") or ()
        for kind in ("_parameters", "_buffers", "_modules"):
            members = mapping(fields.get(kind))
            self.spend(members, depth, len(prefix) + len(transient))
            for name, member in members.items():
                if isinstance(member, Record) and kind == "_modules":
                    self.add_module(member, f"{prefix}{str(name)[:200]}.", part, depth + 1)
                elif isinstance(member, LEAVES) and isinstance(name, str) and name not in transient:
                    part.tensors[prefix + name] = member
                    if kind == "_buffers":
                        part.buffers.add(prefix + name)


def _keeps_order(node: Any, keys: list[str]) -> bool:
    if getattr(node, "from_module", False) or len(keys) < 2:
        return True
    if isinstance(node, SortedTensors) or keys == sorted(keys):
        return False
    return any(earlier > later for earlier, later in pairwise(map(natural, keys)))


def _role(path: tuple[str, ...]) -> str:
    return next((role for role, word in ROLES.items() if any(map(word.search, path))), WEIGHT)


def _prefix(path: tuple[str, ...], role: str) -> str:
    words = (GENERIC.sub("", ROLES[role].sub("_", key) if role in ROLES else key).strip("_") for key in path)
    return "".join(f"{word}." for word in words if word)


def contents_of(reader: Reader, saved: Any, layout: str) -> Contents:
    search = _Search()
    search.visit(saved, ())
    described = saved.metadata if isinstance(saved, SortedTensors) else saved
    contents = Contents(layout, optimizers=search.optimizers, facts=facts_of(reader, described))
    by_role: dict[str, list[_Part]] = {}
    for part in search.parts:
        by_role.setdefault(_role(part.path), []).append(part)
    if WEIGHT not in by_role and "ema" in by_role:
        by_role[WEIGHT] = by_role.pop("ema")
    loose = _set_aside_loose(by_role.get(WEIGHT, []), search.optimizers)
    counters, unordered, of_modules = dict[str, int](), set[str](), set[str]()
    for role, parts in by_role.items():
        prefixes = [_prefix(part.path, role) if len(parts) > 1 else "" for part in parts]
        if len(set(prefixes)) < len(prefixes):
            prefixes = ["".join(f"{key}." for key in part.path) for part in parts]
        tensors = contents.tensors[role] = {}
        for prefix, part in zip(prefixes, parts, strict=True):
            tensors |= {prefix + key: tensor for key, tensor in part.tensors.items()} if prefix else part.tensors
            if role == WEIGHT:
                contents.buffers |= {prefix + key for key in part.buffers}
                counters |= {prefix + key: count for key, count in part.counters.items()}
                keys = [prefix + key for key in part.tensors] if prefix else part.tensors
                unordered.update(() if part.ordered else keys)
                of_modules.update(keys if part.is_of_a_module else ())
    flat.sift(reader, contents)
    if len(search.parts) > 1 or not of_modules:
        repeats.sift(reader, contents, counters, of_modules)
    weights = contents.tensors.get(WEIGHT, {})
    contents.in_model_order, contents.loose = unordered.isdisjoint(weights), loose.keys() - weights.keys()
    weights |= {key: tensor for key, tensor in loose.items() if key in contents.loose}
    contents.buffers |= {key for key in contents.loose if not isinstance(loose[key], Learnt)}
    measured = {key for parts in by_role.values() for part in parts if len(part.path) < 2 for key in part.tensors}
    contents.facts.scalars = scalars_of(reader, described, measured | contents.loose)
    return contents


def _set_aside_loose(parts: list[_Part], optimizers: list[dict[Any, Any]]) -> dict[str, Tensor]:
    """Take out the tensors that lie beside a state dict. A single number there is a metric, unless it is learnt."""
    if len(parts) < 2 or parts[0].path:
        return {}
    is_state_dict = any("." in key for key in parts[0].tensors) and not any(
        part.path[0] in ("model", "state_dict") for part in parts[1:]
    )
    if is_state_dict:
        return {}
    floats = {key: t for key, t in parts.pop(0).tensors.items() if isinstance(t, Tensor) and t.dtype.floating}
    states = (mapping(state) for optimizer in optimizers for state in mapping(optimizer.get("state")).values())
    n_trained = sum(getattr(state.get("exp_avg"), "numel", 0) == 1 for state in states)
    has_state = n_trained > sum(getattr(tensor, "numel", 0) == 1 for part in parts for tensor in part.tensors.values())
    return {
        key: tensor
        for key, tensor in floats.items()
        if not BOOKKEEPING.search(key)
        and (tensor.numel > 1 or ((has_state or isinstance(tensor, Learnt)) and not is_a_fact(key)))
    }

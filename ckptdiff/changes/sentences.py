"""A model's changes in a few sentences: the tensors of each kind, by their families and layers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from ckptdiff.names import family_of, layer_prefix, numbers_in
from ckptdiff.sorting import natural
from ckptdiff.wording import NAMES_SHOWN, counted, percent, shown, some

MOST_SENTENCES = 8
MOST_MODULES = 8
LEAVES = ("weight", "bias", "kernel", "gamma", "beta")
TEMPLATES = {
    "low_rank": "A change of rank {amount}, as a merged adapter leaves: {where}.",
    "rows": "Only {detail} changed: {where}.",
    "redrawn": "Uncorrelated with before, as if drawn anew: {where}.",
    "pruned": "Pruned, with {amount} of the elements set to zero{detail}: {where}.",
    "quantised": "Quantised to {detail}, and not trained: {where}.",
    "scaled": "Only scaled by {amount}, as by weight decay: {where}.",
    "sparse": "Changed in only {amount} of the elements, as when most updates round away: {where}.",
    "dense": "Changed throughout, as by full fine-tuning: {where}.",
    "rounded": "Only rounded to {detail}: {where}.",
    "none": "Unchanged: {where}.",
}
DENSE_IN_CODES = (
    "Stored as {detail}, and off by more than plain rounding, which a quantiser or training can cause: {where}."
)


class Change(NamedTuple):
    change: str  # a key of TEMPLATES
    rank: int | None = None
    amount: float | None = None  # the share of elements, the factor, the number of rows, or the bits
    detail: str = ""


def sentences_of(changes: Mapping[str, Change]) -> list[str]:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name in sorted(changes, key=natural):
        groups[changes[name].change, changes[name].detail].append(name)
    order = sorted(groups, key=lambda key: list(TEMPLATES).index(key[0]))
    sentences = []
    for kind, detail in order:
        names, is_the_rest = groups[kind, detail], kind in ("rounded", "none") and (kind, detail) == order[-1]
        where = _where(names, changes)
        if is_the_rest and NAMES_SHOWN < len(names) < len(changes):
            where = f"the other {counted(len(names), 'tensor')}"
        detail = f" ({detail})" if detail and kind == "pruned" else detail
        template = DENSE_IN_CODES if kind == "dense" and detail else TEMPLATES[kind]
        sentences.append(
            template.format(amount=_amount(kind, map(changes.__getitem__, names)), detail=detail, where=where)
        )
    if sentences[MOST_SENTENCES:]:
        sentences[MOST_SENTENCES - 2 : -1] = [f"There are {len(sentences) - MOST_SENTENCES + 1} more kinds of change."]
    return sentences


def _amount(kind: str, changes: Iterable[Change]) -> str:
    amounts = [amount for each in changes if (amount := each.rank or each.amount) is not None]
    spell = percent if kind in ("pruned", "sparse") else lambda amount: shown(float(amount), 3)
    return " to ".join(dict.fromkeys(spell(end(amounts)) for end in (min, max))) if amounts else ""


def _where(names: Sequence[str], every: Iterable[str]) -> str:
    """Such as `q_proj, v_proj in all 12 layers`. Modules that have it in the same layers are named together."""
    if len(names) == len(every := list(every)) > 1:
        return f"all {counted(len(names), 'tensor')}"
    ours, held = (_by_module(each) for each in (names, every))
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (stack, module), members in ours.items():
        layers, all_layers = (
            {int(numbers_in(n)[0]) for n in each} if stack else set() for each in (members, held[stack, module])
        )
        is_whole = set(members) == {n for n in held[stack, module] if not stack or int(numbers_in(n)[0]) in layers}
        labels = [module] if is_whole else dict.fromkeys(family_of(name).removeprefix(stack) for name in members)
        is_everywhere = layers == all_layers and len(layers) > 2
        places[stack, f"all {len(layers)} layers" if is_everywhere else _layers(layers)] += labels
    is_one_stack = len({stack for stack, _ in held if stack}) == 1
    parts = [
        some(modules, MOST_MODULES)
        + (f" in {layers}" + ("" if is_one_stack else f" of {stack.rstrip('*./')}") if stack else "")
        for (stack, layers), modules in places.items()
    ]
    return "; ".join(parts[:3]) + (f"; and in {counted(len(parts) - 3, 'more place')}" if parts[3:] else "")


def _by_module(names: Iterable[str]) -> dict[tuple[str, str], list[str]]:
    modules = defaultdict(list)
    for name in names:
        stack = family_of(layer_prefix(name))
        module, _, leaf = (rest := family_of(name).removeprefix(stack) if stack else name).rpartition(".")
        modules[stack, module if module and leaf in LEAVES else rest].append(name)
    return modules


def _layers(layers: Iterable[int]) -> str:
    """Such as `layers 0 to 3, 7`."""
    runs = [[layer for _, layer in run] for _, run in groupby(enumerate(sorted(layers)), lambda at: at[1] - at[0])]
    spans = [f"{run[0]} to {run[-1]}" if run[2:] else ", ".join(map(str, run)) for run in runs]
    return f"layer{'s' if sum(map(len, runs)) > 1 else ''} {some(spans)}"

"""Linear and convolutional layers that each feed the next, with their norms.

A skip connection has no weights, so no file shows one. It can only join layers of one width, and cannot start or end
inside a `Sequential`. Wherever else two widths are equal, both get one order, which is right with or without it.
Only a `Sequential` proves that one layer feeds the next. Any other link is good enough to measure by, and is noted
as a guess, so that no model is written on the strength of it.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise, permutations

from ckptdiff.names import EMBEDDING
from ckptdiff.similarity.wiring.draft import Draft, Unwirable
from ckptdiff.similarity.wiring.layout import Axis, AxisStretch, Hints
from ckptdiff.sorting import natural

MOST_SERIES = 6
FIRST = re.compile(r"(?<![a-z])(in|inp|input|stem|first|emb\w*|enc|encoder|features|backbone|trunk|body)(?![a-z])")
LAST = re.compile(r"(?<![a-z])(out|output|head|classifier|logits|final|last|readout|dec|decoder)(?![a-z])")
LAYER_NORM = re.compile(r"(?<![a-z])(ln|layer_?norm|prelu|instance_?norm)(?![a-z])")
GROUP_NORM = re.compile(r"(?<![a-z])(gn|group_?norm)(?![a-z])")
WAY_OUT = "If no connection skips a layer, --chain says so"


@dataclass(frozen=True, slots=True)
class Layer:
    module: str
    n_out: int
    n_in: int
    kernel: tuple[int, ...]
    is_embedding: bool

    def follows(self, before: "Layer") -> bool:
        # Twice the channels are more often a mean beside a maximum than two places.
        is_flattened = (
            bool(before.kernel) and not self.kernel and self.n_in % before.n_out == 0 and self.n_in > 2 * before.n_out
        )
        may_be_next = not self.is_embedding and len(self.kernel) in (0, len(before.kernel))
        return may_be_next and (self.n_in == before.n_out or is_flattened or self.is_depthwise(before))

    def is_depthwise(self, before: "Layer") -> bool:
        return bool(self.kernel) and self.n_in == 1 < self.n_out == before.n_out


def wire(draft: Draft, hints: Hints) -> None:
    layers = _in_order(draft)
    draft.wiring.kind = "a chain of layers"
    is_certain = hints.is_chain or hints.is_copy
    units, guesses = _units(draft, layers, is_certain), {}
    inputs, through = draft.anchor("inputs", layers[0].n_in), None
    outputs: dict[Layer, Axis] = {}
    for before, layer in zip([None, *layers], layers, strict=False):
        outputs[layer] = (AxisStretch(units[layer], layer.n_out),)
        is_depthwise = before is not None and layer.is_depthwise(before)
        if before:
            inputs = () if is_depthwise else (AxisStretch(units[before], before.n_out, layer.n_in // before.n_out),)
        if not draft.layer(layer.module, outputs[layer], inputs, is_turned=layer.is_embedding):
            raise Unwirable(f"{layer.module} is no linear or convolutional layer")
        if before and not _is_in_sequence(draft, before, layer):
            guesses[units[before]] = f"nothing in the file shows that {before.module} feeds {layer.module} alone"
        if not is_depthwise:
            draft.lead(layer.module, int(layer.is_embedding), through)
            through = layer.module
    anchor_kernel(draft, layers[0].module)
    for module in sorted(draft.modules.keys() - {layer.module for layer in layers}):
        if not (owner := _owner(draft, module, layers, units)) or not draft.follow(module, outputs[owner]):
            continue
        is_by_channel = "running_mean" in draft.modules[module] or LAYER_NORM.search(module.lower())
        if not is_by_channel:
            reason = f"{module} may be a group norm, whose channels cannot leave their groups"
            guesses[units[owner]] = reason
            if owner.kernel or GROUP_NORM.search(module.lower()):
                draft.doubt([units[owner]], reason)
        elif not module.rpartition(".")[2].isdecimal():
            guesses.setdefault(units[owner], f"nothing in the file shows that {module} follows {owner.module}")
    draft.wiring.guesses = {} if is_certain else guesses
    if matrices := [name for name in draft.unplaced() if len(draft.shapes[name]) > 1]:
        raise Unwirable(f"{matrices[0]} is no linear or convolutional layer's weight")


def anchor_kernel(draft: Draft, module: str) -> None:
    """The places of the first kernel are input features too."""
    name = draft.weight(module)
    places = enumerate(draft.shapes[name][2:])
    draft.wiring.axes[name] += tuple(draft.anchor(f"{module} place {axis}", size) for axis, size in places)


def _in_order(draft: Draft) -> list[Layer]:
    """Names that differ only in their numbers are a series. Shapes and words must leave the series one order."""
    by_stem = defaultdict(list)
    for module in sorted(draft.modules, key=natural):
        if len(shape := draft.shape(module)) > 1 and 0 not in shape:
            is_embedding = (
                len(shape) == 2 and "bias" not in draft.modules[module] and bool(EMBEDDING.search(draft.weight(module)))
            )
            n_out, n_in = (shape[1], shape[0]) if is_embedding else shape[:2]
            by_stem[re.sub(r"[0-9]+(\.[0-9]+)*", "#", module)].append(
                Layer(module, n_out, n_in, shape[2:], is_embedding)
            )
    for before, layer in (pair for series in by_stem.values() for pair in pairwise(series)):
        if not layer.follows(before):
            raise Unwirable(f"the inputs of {layer.module} do not fit the outputs of {before.module}")
    if not by_stem:
        raise Unwirable("no matrix is named as torch names a layer's weight")
    candidates = permutations(by_stem.values()) if len(by_stem) <= MOST_SERIES else ()
    orders = [order for order in candidates if all(_feeds(*pair) for pair in pairwise(order))]
    if len(orders) != 1:
        raise Unwirable(f"names and shapes give its layers {'more than one' if orders else 'no'} order")
    return [layer for series in orders[0] for layer in series]


def _feeds(series: list[Layer], following: list[Layer]) -> bool:
    """Two whole networks may fit by accident, as a generator and its critic do, so those need words that say so."""
    ours, theirs = (
        bool(LAST.search(s[0].module.lower())) - bool(FIRST.search(s[0].module.lower())) for s in (series, following)
    )
    is_told = ours < theirs or (bool(series[-1].kernel) and not following[0].kernel and ours < 1)
    is_plausible = ours == theirs < 1 and min(len(series), len(following)) == 1
    return following[0].follows(series[-1]) and (is_told or is_plausible)


def _units(draft: Draft, layers: list[Layer], is_chain: bool) -> dict[Layer, str]:
    """The name of each layer's outputs."""
    units: dict[Layer, str] = {}
    shared: dict[int, Layer] = {}
    ends = {(layers[0].n_in, len(layers[0].kernel)), (layers[-1].n_out, len(layers[-1].kernel))}
    tied: list[str] = []
    for before, layer, following in zip([None, *layers], layers, [*layers[1:], None], strict=False):
        units[layer], width = layer.module, (layer.n_out, len(layer.kernel))
        if before and (layer.is_depthwise(before) or (_may_be_transposed(layer) and not is_chain)):
            units[layer] = units[before]
        if not following:
            draft.anchor(units[layer], layer.n_out)
        elif not is_chain and not _is_in_sequence(draft, layer, following):
            if width in ends:
                reason = f"{layer.module} is as wide as the model's input or output, so a skip connection may join them"
                draft.doubt([units[layer]], f"{reason}. {WAY_OUT}")
            elif (first := shared.setdefault(layer.n_out, layer)) is not layer:
                own, tied = units[layer], [*tied, f"{first.module} and {layer.module}"]
                units = {each: units[first] if name == own else name for each, name in units.items()}
    if tied:
        draft.wiring.remarks.append(
            f"{tied[0]} are equally wide, so a skip connection may join them, which no file shows. "
            f"Such layers were given one order, which is safe either way but matches less well. {WAY_OUT}."
        )
    return units


def _may_be_transposed(layer: Layer) -> bool:
    """A square transposed convolution has the shape of a plain one. Only its even kernel hints at it."""
    return layer.n_in == layer.n_out and any(size % 2 == 0 for size in layer.kernel)


def _is_in_sequence(draft: Draft, layer: Layer, following: Layer) -> bool:
    """Numbered children are a `Sequential` if a number is missing, since an activation has no tensors."""
    (parent, _, first), (other, _, second) = (each.module.rpartition(".") for each in (layer, following))
    if parent != other or not (first.isdecimal() and second.isdecimal()):
        return False
    prefix = layer.module.removesuffix(first)
    children = {module.removeprefix(prefix).partition(".")[0] for module in draft.modules if module.startswith(prefix)}
    numbers = [int(child) for child in children if child.isdecimal()]
    return max(numbers) - min(numbers) >= len(numbers)


def _owner(draft: Draft, module: str, layers: list[Layer], units: dict[Layer, str]) -> Layer | None:
    """The layer whose outputs a module of vectors works on: by its place in a series, its width, or its number."""
    sizes = {draft.shapes[name] for name in draft.modules[module].values()}
    fitting = [layer for layer in layers if (layer.n_out,) in sizes]
    parent, _, last = module.rpartition(".")
    if last.isdecimal() and (siblings := [layer for layer in layers if layer.module.rpartition(".")[0] == parent]):
        earlier = [layer for layer in siblings if natural(layer.module) < natural(module)]
        before = layers[: layers.index(earlier[-1]) + 1 if earlier else layers.index(siblings[0])]
        return before[-1] if before else None
    if len({units[layer] for layer in fitting}) > 1:
        fitting = [layer for layer in fitting if re.findall("[0-9]+", layer.module) == re.findall("[0-9]+", module)]
    may_be_on_inputs = (layers[0].n_in,) in sizes
    return fitting[0] if len({units[layer] for layer in fitting}) == 1 and not may_be_on_inputs else None

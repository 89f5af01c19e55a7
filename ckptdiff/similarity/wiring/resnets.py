"""ResNets as torchvision and timm name them. All that a stage's shortcuts join has one order."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ckptdiff.formats.tensors import Shape
from ckptdiff.similarity.wiring.chains import anchor_kernel
from ckptdiff.similarity.wiring.draft import Draft, Unwirable
from ckptdiff.similarity.wiring.layout import Axis, AxisStretch, Hints
from ckptdiff.sorting import natural

BLOCK = re.compile(r"((.*\.)?layer[0-9]+\.[0-9]+\.)conv2\.weight")
# Each part's modules, in the order in which they are applied. Those that a model lacks are passed over.
STEM = ("conv1", *(f"conv1.{index}" for index in range(7)), "bn1")
BRANCH = ("conv1", "bn1", "conv2", "bn2", "conv3", "bn3")
SHORTCUT = tuple(f"{name}.{index}" for name in ("downsample", "shortcut") for index in range(3))
EXCITATION = ("se.fc1", "se.fc2")
HEAD = ("fc", "linear")


@dataclass(frozen=True, slots=True)
class Signal:
    """The channels between two layers, and the module that carries anchors to them."""

    axis: Axis
    through: str | None


def recognises(shapes: Mapping[str, Shape]) -> bool:
    return any(map(BLOCK.fullmatch, shapes))


def wire(draft: Draft, hints: Hints) -> None:
    blocks = sorted(filter(None, map(BLOCK.fullmatch, draft.shapes)), key=lambda block: natural(block[1]))
    prefix, draft.wiring.kind = blocks[0][2] or "", "a ResNet"
    stem = _present(draft, prefix, STEM)
    if not stem or len(draft.shape(stem[0])) < 3:
        raise Unwirable(f"it has no {prefix}conv1")
    stream = _apply(draft, stem, Signal(draft.anchor("inputs", draft.shape(stem[0])[1]), None), "stem")
    anchor_kernel(draft, stem[0])
    near = {}
    for block in (match[1] for match in blocks):
        before, stream = stream, _block(draft, block, stream)
        inside = (
            units for name in draft.wiring.axes if name.startswith(block) for units in draft.wiring.units_of(name)
        )
        near[block] = [before.axis[0].units, *inside]
    head = _present(draft, prefix, HEAD)[:1]
    (last,) = (_apply(draft, head, stream, "classes") if head else stream).axis
    draft.anchor(last.units, last.n)
    every = [units for of_block in near.values() for units in of_block]
    for name in draft.unplaced():
        draft.leave_unplaced(name, next((units for block, units in near.items() if name.startswith(block)), every))


def _block(draft: Draft, block: str, stream: Signal) -> Signal:
    shortcut, branch = _present(draft, block, SHORTCUT), _present(draft, block, BRANCH)
    (entering,) = stream.axis
    is_widened = draft.shape(_layers(draft, branch)[-1])[0] != entering.n
    units = f"{block}sum" if shortcut or is_widened else entering.units
    result = _apply(draft, branch, stream, units)
    if excitation := _present(draft, block, EXCITATION):
        _apply(draft, excitation, result, units)
    if shortcut:
        return _apply(draft, shortcut, stream, units)
    if is_widened:
        draft.doubt([entering.units, units], f"the shortcut of {block[:-1]} has no weights, and adds channels")
        return result
    return stream


def _apply(draft: Draft, modules: list[str], signal: Signal, units: str) -> Signal:
    """Layers and norms, one after another. The last layer's outputs are `units`."""
    layers = _layers(draft, modules)
    for module in modules:
        (span,), shape = signal.axis, draft.shape(module)
        if module in layers:
            outputs = (AxisStretch(units if module == layers[-1] else module, shape[0]),)
            is_grouped = len(shape) > 2 and 0 < shape[1] < span.n and span.n % shape[1] == 0
            fits = draft.layer(module, outputs, () if is_grouped else signal.axis)
            if is_grouped:
                draft.doubt([span.units, outputs[0].units], f"{module} is a grouped convolution")
            elif signal.through is None or draft.weight(signal.through) in draft.wiring.paths:
                draft.lead(module, 0, signal.through)
            signal = Signal(outputs, module)
        elif (fits := draft.follow(module, signal.axis)) and "running_mean" not in draft.modules[module]:
            draft.doubt([span.units], f"{module} may be a group norm, whose channels cannot leave their groups")
        if not fits:
            raise Unwirable(f"{module} does not fit what comes before it in a ResNet")
    return signal


def _present(draft: Draft, prefix: str, names: Iterable[str]) -> list[str]:
    return [prefix + name for name in names if prefix + name in draft.modules]


def _layers(draft: Draft, modules: list[str]) -> list[str]:
    if layers := [module for module in modules if len(draft.shape(module)) > 1]:
        return layers
    raise Unwirable(f"{modules[0]} is no layer")

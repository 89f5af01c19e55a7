"""Whether checkpoints whose names differ in a number are the steps of one training, by what they hold."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckptdiff.formats import ties
from ckptdiff.formats.checkpoint import Checkpoint
from ckptdiff.formats.files import Reader
from ckptdiff.formats.tensors import is_matrix
from ckptdiff.logs.incidental import is_incidental

TENSORS_SAMPLED, VALUES_SAMPLED = 16, 1024
FEWEST = 64  # values, for a correlation to mean anything
RELATED, UNRELATED = 0.5, 0.3  # correlations
# Along a path that wanders, the squares of two steps add up to that of both. Between runs from one start they do not.
LEAST_ADDED = 0.7  # of the shorter one's


class Verdict(NamedTuple):
    are_steps: bool
    evidence: str


def verdict_on(saves: Sequence[Checkpoint], numbers: Sequence[int], *, is_plausible: bool) -> Verdict | None:
    """Of a few, in the order of their numbers. None where they do not show it.

    `is_plausible` says that the number stands where a step might: by itself, in the name of a file.
    """
    if any(save.shapes() != saves[0].shapes() for save in saves):
        return None
    counters = [save.optimizer_step if save.facts.step is None else save.facts.step for save in saves]
    known = [counter for counter in counters if counter is not None] if None not in counters else []
    rises = bool(known) and all(a < b for a, b in pairwise(known))
    is_named = rises and all(abs(counter - number) <= 1 for counter, number in zip(known, numbers, strict=True))
    if is_named and is_plausible:
        return Verdict(True, "the counters in its siblings are the numbers in their names")
    samples, is_strided = _samples(saves), math.gcd(*numbers) > 1 and len({b - a for a, b in pairwise(numbers)}) == 1
    likeness = [float(np.mean(_scores(a) * _scores(b))) for a, b in pairwise(samples)] if samples else [math.nan]
    if all(abs(each) < UNRELATED for each in likeness) and not is_named and not (is_strided and is_plausible):
        return Verdict(False, "its siblings' weights are unrelated")
    if len(set(known)) == 1 and max(numbers) <= known[0] and not is_repeat(saves[0], saves[-1]):
        return Verdict(False, "its siblings have other weights at the same step")
    if not all(each > RELATED for each in likeness) or (known and not rises) or not _are_set_alike(saves):
        return None
    if len(saves) > 2 and _is_a_path(samples):
        return Verdict(True, "the weights of its siblings move on in the order of their numbers")
    if rises and (is_plausible or is_named):
        return Verdict(True, "the counters in its siblings rise with their numbers")
    if (
        len(saves) == 2
        and is_plausible
        and numbers[1] > 2
        and (saves[0].source.written or 0) <= (saves[1].source.written or 0)
    ):
        return Verdict(True, "its sibling's weights are close to its own, and their dates are in the same order")
    return None


def is_repeat(a: Checkpoint, b: Checkpoint) -> bool:
    """Whether two have the same weights. That costs little where they differ."""
    with Reader() as reader:
        names = sorted(a.weights, key=lambda name: a.weights[name].numel)
        return a.shapes() == b.shapes() and all(ties.equal(reader, a.weights[name], b.weights[name]) for name in names)


def _samples(saves: Sequence[Checkpoint]) -> list[list[NDArray[np.float64]]]:
    """Of each save, the same values of some matrices. None at all if those are too few, or not finite."""
    names = [name for name, tensor in saves[0].weights.items() if is_matrix(tensor) and name not in saves[0].buffers]
    names = names[:: -max(1, len(names) // TENSORS_SAMPLED)]
    with Reader() as reader:
        tensors = ([save.weights[name] for name in names] for save in saves)
        found = [[t.values(reader, max(0, t.numel - VALUES_SAMPLED)).astype(np.float64) for t in of] for of in tensors]
    with np.errstate(all="ignore"):
        usable = [at for at in range(len(names)) if all(0 < sample[at].std() < math.inf for sample in found)]
    return (
        [[sample[at] for at in usable] for sample in found] if sum(len(found[0][at]) for at in usable) >= FEWEST else []
    )


def _scores(sample: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    return np.concatenate([(values - values.mean()) / values.std() for values in sample])


def _is_a_path(samples: list[list[NDArray[np.float64]]]) -> bool:
    points, added = list(map(np.concatenate, samples)), []
    for first, middle, last in zip(points, points[1:], points[2:], strict=False):
        short, long = sorted(np.square(a - b).sum() for a, b in ((first, middle), (middle, last)))
        added.append((np.square(first - last).sum() - long) / short if short else 0)
    return bool(np.median(added) > LEAST_ADDED)


def _are_set_alike(saves: Sequence[Checkpoint]) -> bool:
    first, *others = (save.facts.config for save in saves)
    differing = ((key, value) for key, value in first.items() if any(each.get(key, value) != value for each in others))
    return all("seed" not in key.lower() and is_incidental(key, value) for key, value in differing)

"""Whether one checkpoint carries on from another, by their sketches and their settings."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ckptdiff.logs.incidental import is_incidental

Settings = Mapping[str, str]  # a config, and those of the optimizer's that no schedule moves

ONE_INTERVAL = 1.1  # the most `excess` that shows by itself that one checkpoint follows another
CONSTANT = r"\.(initial_lr|weight_decay|eps)$"  # among the optimizer's keys
# A restart often raises these.
DURATION = re.compile(r"(^|[._])(max|num|n|total|train)_(train_)?(steps|epochs|iters)$|(^|\.)(epochs|steps)$")


@dataclass(frozen=True, slots=True)
class Point:
    """A checkpoint on the path that a training's weights take."""

    step: int
    sketch: NDArray[np.float64]
    lr: float | None


def distance(a: Point, b: Point) -> float:
    """Infinite if either holds NaN."""
    with np.errstate(all="ignore"):
        found = float(np.linalg.norm(a.sketch - b.sketch))
    return found if math.isfinite(found) else math.inf


def excess(earlier: Sequence[Point], later: Sequence[Point], *, is_straight: bool) -> float | None:
    """The distance from the last of `earlier` to the first of `later`, over what the intervals beside them predict.

    Weights that wander go as far as the root of the time, and no weights go further than in a straight line.
    With no such interval there is no answer.
    """
    a, b, predicted = earlier[-1], later[0], []
    for first, second in (pair for pair in (earlier[-2:], later[:2]) if len(pair) == 2):
        longer = (b.step - a.step) / (second.step - first.step)
        faster = max(a.lr or 0, b.lr or 0) / rate if (rate := ((first.lr or 0) + (second.lr or 0)) / 2) else 1
        scale = max(longer, math.sqrt(longer)) * max(1, faster) if is_straight else math.sqrt(longer)
        predicted.append(distance(first, second) * scale)
    usable = [each for each in predicted if 0 < each < math.inf]
    return distance(a, b) / max(usable) if usable else None


def seeds_agree(a: Settings, b: Settings) -> bool | None:
    """None unless both record one. A negative seed commonly asks for a random one."""
    keys = [key for key in a.keys() & b.keys() if "seed" in key.lower() and a[key].isdecimal() and b[key].isdecimal()]
    return all(a[key] == b[key] for key in keys) if keys else None


def settings_agree(a: Settings, b: Settings) -> bool:
    """In all that both have, and that can affect what is learnt."""
    differing = (key for key in a.keys() & b.keys() if a[key] != b[key])
    return all(is_incidental(key, a[key]) or is_incidental(key, b[key]) or DURATION.search(key) for key in differing)

"""Put B's units in A's order by repeated linear assignment (Ainsworth et al., Git Re-Basin, 2023)."""

import ctypes
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from ckptdiff.similarity.models import Model
from ckptdiff.similarity.wiring.layout import Axis, Wiring

Order = NDArray[np.int64]  # for each place, which of B's units goes there
Orders = dict[str, Order]

# A round sets each layer's order once. Small models go on until none changes, and large ones get the fewest.
FEWEST_ROUNDS, MOST_ROUNDS = 2, 20
ELEMENTS_IN_ALL_ROUNDS = 200_000_000


def n_rounds(model: Model) -> int:
    return max(FEWEST_ROUNDS, min(MOST_ROUNDS, ELEMENTS_IN_ALL_ROUNDS // max(model.numel, 1)))


def index_of(axis: Axis, orders: Mapping[str, Order]) -> Order | None:
    """Which element goes to each place of an axis. None if none moves."""
    if not any(span.units in orders for span in axis):
        return None
    parts, start = [], 0
    for span in axis:
        order = orders.get(span.units, np.arange(span.n))
        group = len(order) // span.n
        parts.append(start + (order[::group, None] // group * span.each + np.arange(span.each)).ravel())
        start += span.n * span.each
    return np.concatenate(parts)


def reordered(values: torch.Tensor, axes: Sequence[Axis], orders: Mapping[str, Order], but: int = -1) -> torch.Tensor:
    for number, axis in enumerate(axes):
        if number != but and (index := index_of(axis, orders)) is not None:
            values = values.index_select(number, torch.from_numpy(index).to(values.device))
    return values


def shuffled_anchors(wiring: Wiring) -> Orders:
    """Seeded orders in which no anchor keeps its place."""
    random, orders = np.random.default_rng(0), {}
    for span in (span for axes in wiring.axes.values() for axis in axes for span in axis):
        if span.units in wiring.anchors and span.n > 1 and span.units not in orders:
            cycle = random.permutation(span.n)
            orders[span.units] = np.roll(cycle, 1)[np.argsort(cycle)]
    return orders


class Matcher:
    def __init__(self, a: Model, b: Model, wiring: Wiring, names: Sequence[str]) -> None:
        """`names` are the tensors to match by. Units that no matrix among them has stay in place."""
        self._a, self._b, self._wiring = a, b, wiring
        holders = defaultdict(list)
        for name in names:
            for units in dict.fromkeys(wiring.units_of(name)):
                holders[units].append(name)
        self._holders = {
            units: of for units, of in holders.items() if units not in wiring.anchors and any(map(b.is_matrix, of))
        }

    def orders(self, anchors: Mapping[str, Order]) -> Orders:
        """The first round goes from the input on, and uses only what is in order by then. So a copy comes back."""
        orders, stale = dict(anchors), set(self._holders)
        for _ in range(n_rounds(self._b)):
            for units in (units for units in self._holders if units in stale):
                names = self._holders[units]
                settled = [name for name in names if self._unmatched(name, orders) == [units]]
                usable = settled if any(map(self._b.is_matrix, settled)) else names
                order = self._best(units, usable if units not in orders else names, orders)
                stale.discard(units)
                if units not in orders or (order != orders[units]).any():
                    stale |= {other for name in names for other in self._others(name, units)}
                orders[units] = order
                _give_back_freed_memory()
        return orders

    def _moving(self, name: str) -> list[str]:
        """The units on each axis that has any to match."""
        return [axis[0].units for axis in self._wiring.axes[name] if axis and axis[0].units in self._holders]

    def _unmatched(self, name: str, orders: Orders) -> list[str]:
        return [units for units in self._moving(name) if units not in orders]

    def _others(self, name: str, units: str) -> list[str]:
        others = self._moving(name)
        others.remove(units)
        return others

    def _best(self, units: str, names: Sequence[str], orders: Orders) -> Order:
        scores: dict[int, torch.Tensor] = {}  # by the number of units: grouped attention has two
        sizes = {
            span.n
            for name in self._holders[units]
            for axis in self._wiring.axes[name]
            for span in axis
            if span.units == units
        }
        for size in sizes:
            scores[size] = torch.zeros(size, size, dtype=torch.float64, device=self._b.device)
        for name in names:
            axes, of_a, of_b = self._wiring.axes[name], self._a.values(name), self._b.values(name)
            for number, axis in enumerate(axes):
                if axis and axis[0].units == units:
                    lengths = [span.n * span.each for span in axis]
                    sides = (
                        torch.split(side.movedim(number, 0), lengths)
                        for side in (of_a, reordered(of_b, axes, orders, but=number))
                    )
                    for span, x, y in zip(axis, *sides, strict=True):
                        scores[span.n] += x.reshape(span.n, -1) @ y.reshape(span.n, -1).T
        fine, coarse = (scores[size].nan_to_num_().cpu().numpy() for size in (max(sizes), min(sizes)))
        return _assigned(fine) if len(sizes) == 1 else _assigned_in_groups(fine, coarse)


def _give_back_freed_memory() -> None:
    """Each small order that is kept pins a freed tensor in glibc's heap, so memory would grow with the layers."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _assigned(scores: NDArray[Any]) -> Order:
    order: Order = linear_sum_assignment(scores, maximize=True)[1]
    return order


def _assigned_in_groups(fine: NDArray[Any], coarse: NDArray[Any]) -> Order:
    """Queries stay with the key that they share, and change places within its group."""
    n_groups, size = len(coarse), len(fine) // len(coarse)
    blocks = fine.reshape(n_groups, size, n_groups, size).swapaxes(1, 2)
    within = np.array([[_assigned(block) for block in row] for row in blocks])
    gains = np.take_along_axis(blocks, within[..., None], 3).sum((2, 3))
    groups = _assigned(coarse + gains)
    order: Order = (groups[:, None] * size + within[np.arange(n_groups), groups]).ravel()
    return order

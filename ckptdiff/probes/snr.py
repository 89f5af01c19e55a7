"""A running estimate of how much of the gradient is signal."""

from collections.abc import Iterable, Sequence

import torch

from ckptdiff.errors import CkptdiffError
from ckptdiff.probes.vectors import dense, ratio, squared_norm

WARM_UP = 7  # observations; both averages start at the first gradient, so the ratio starts at 1


class Averages:
    """The moving averages of a gradient, and of its squared norm."""

    def __init__(self, beta: float) -> None:
        self._beta = beta
        self._means: dict[int, torch.Tensor] = {}  # by position; one that never had a gradient has none
        self.count, self.power = 0, 0.0

    def add(self, gradients: Sequence[torch.Tensor | None], squared: float) -> None:
        weight = 1 - self._beta if self.count else 1.0
        for position, gradient in enumerate(gradients):
            mean = self._means.get(position)
            if mean is not None:
                mean.mul_(1 - weight)
            if gradient is not None:
                if mean is None:
                    dtype = torch.promote_types(gradient.dtype, torch.float32)
                    mean = self._means[position] = torch.zeros_like(gradient, dtype=dtype)
                mean.add_(gradient, alpha=weight)
        self.count, self.power = self.count + 1, (1 - weight) * self.power + weight * squared

    def signal(self) -> float:
        return squared_norm(self._means.values())


class GradSNR:
    """|EMA of g|² over the EMA of |g|²: 1 for a steady gradient, and near (1 - beta) / (1 + beta) for noise.

    It keeps one float32 copy of the gradients.
    """

    def __init__(self, beta: float = 0.98) -> None:
        if not 0 <= beta < 1:
            raise CkptdiffError(f"beta is {beta}, and must be at least 0 and less than 1.")
        self._averages = Averages(beta)
        self._shapes: list[torch.Size] | None = None

    def observe(self, parameters: Iterable[torch.Tensor]) -> float | None:
        """Add the present gradients. The first seven calls give None. A missing gradient counts as zeros."""
        parameters = list(parameters)
        shapes = [parameter.shape for parameter in parameters]
        if not shapes or self._shapes not in (None, shapes):
            raise CkptdiffError("observe needs the same parameters at each call. An iterator of them may be used up.")
        self._shapes = shapes
        gradients = [None if p.grad is None else dense(p.grad) for p in parameters]
        self._averages.add(gradients, squared_norm(g for g in gradients if g is not None))
        return ratio(self._averages.signal(), self._averages.power) if self._averages.count > WARM_UP else None

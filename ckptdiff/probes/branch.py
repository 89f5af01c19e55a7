"""One loss term's gradient against that of all the others."""

import math
from collections.abc import Callable, Iterable

import torch

from ckptdiff.errors import CkptdiffError
from ckptdiff.probes.vectors import dense, ratio, total


def branch_gradients(
    parameters: Iterable[torch.Tensor],
    branch: Iterable[torch.Tensor | None],
    *,
    synchronize: Callable[[list[torch.Tensor]], object] | None = None,
) -> dict[str, float]:
    """`branch_norm`, `rest_norm`, their `ratio` (rest over branch) and their `cosine`; NaN where undefined.

    Call it after the backward pass of the total loss, and before clipping. `branch` has one term's
    gradient for each parameter, or None for zeros. `synchronize(parameters)` is called while copies of
    those sit in `.grad`, to reduce them across ranks as the total already was.
    """
    parameters, branch = list(parameters), list(branch)
    if len(parameters) != len(branch):
        raise CkptdiffError(f"branch has {len(branch)} gradients for {len(parameters)} parameters. Use None for zeros.")
    for index, (parameter, gradient) in enumerate(zip(parameters, branch, strict=True)):
        if gradient is not None and gradient.shape != parameter.shape:
            raise CkptdiffError(
                f"branch[{index}] has the shape {list(gradient.shape)}, and its parameter {list(parameter.shape)}."
            )
    if synchronize is not None:
        branch = _synchronized(parameters, branch, synchronize)

    terms: list[list[torch.Tensor]] = [[], [], []]
    for parameter, gradient in zip(parameters, branch, strict=True):
        if given := [dense(g).double() for g in (gradient, parameter.grad) if g is not None]:
            own = given[0] if gradient is not None else torch.zeros_like(given[0])
            rest = given[-1] - own if parameter.grad is not None else -own
            for sums, product in zip(terms, (own * own, rest * rest, own * rest), strict=True):
                sums.append(product.sum())
    own_norm, rest_norm, dot = math.sqrt(total(terms[0])), math.sqrt(total(terms[1])), total(terms[2])
    return {
        "branch_norm": own_norm,
        "rest_norm": rest_norm,
        "ratio": ratio(rest_norm, own_norm),
        "cosine": ratio(dot, own_norm * rest_norm),
    }


def _synchronized(
    parameters: list[torch.Tensor],
    branch: list[torch.Tensor | None],
    synchronize: Callable[[list[torch.Tensor]], object],
) -> list[torch.Tensor | None]:
    originals = [parameter.grad for parameter in parameters]
    try:
        for parameter, gradient in zip(parameters, branch, strict=True):
            # Zeros, not None: every rank must reduce the same tensors.
            parameter.grad = (
                torch.zeros_like(parameter) if gradient is None else gradient.detach().to(parameter.dtype, copy=True)
            )
        synchronize(parameters)
        return [parameter.grad for parameter in parameters]
    finally:
        for parameter, original in zip(parameters, originals, strict=True):
            parameter.grad = original

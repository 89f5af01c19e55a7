"""Many tensors as one vector, summed in float64."""

import math
from collections.abc import Iterable

import torch


def dense(gradient: torch.Tensor) -> torch.Tensor:
    gradient = gradient.detach().to_dense() if gradient.is_sparse else gradient.detach()
    return torch.view_as_real(gradient) if gradient.is_complex() else gradient


def total(terms: Iterable[torch.Tensor]) -> float:
    """The sum of scalars, with one wait for each device. A sharded scalar is gathered from all ranks."""
    by_device: dict[torch.device, list[torch.Tensor]] = {}
    for term in terms:
        by_device.setdefault(term.device, []).append(term.full_tensor() if hasattr(term, "full_tensor") else term)
    return sum((float(torch.stack(on_device).sum()) for on_device in by_device.values()), 0.0)


def squared_norm(tensors: Iterable[torch.Tensor]) -> float:
    return total(torch.linalg.vector_norm(tensor, dtype=torch.float64) ** 2 for tensor in tensors)


def ratio(above: float, below: float) -> float:
    return above / below if below else math.nan

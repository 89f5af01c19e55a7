"""Nested metrics to TensorBoard."""

import numbers
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol

import numpy as np
import torch


class Writer(Protocol):
    def add_scalar(self, tag: str, value: float, step: int, /) -> object: ...

    def flush(self) -> object: ...


def log_scalars(
    writer: Writer | None, namespace: str, metrics: Mapping[Any, Any], step: int, skip: Collection[Any] = ()
) -> None:
    """Write each number and boolean as `namespace/key/subkey`, NaN included, and flush.

    Keys in `skip`, at any depth, and values of other kinds are passed over. With no writer, nothing is done.
    """
    if writer is not None:
        for tag, value in _scalars(namespace, metrics, (skip,) if isinstance(skip, str) else skip):
            writer.add_scalar(tag, value, step)
        writer.flush()


def _scalars(prefix: str, metrics: Mapping[Any, Any], skip: Collection[Any]) -> Iterator[tuple[str, float]]:
    for key, value in metrics.items():
        tag = f"{prefix}/{key}" if prefix else str(key)
        if key in skip:
            continue
        if isinstance(value, torch.Tensor | np.ndarray | np.generic) and value.ndim == 0:
            value = value.item()
        if isinstance(value, Mapping):
            yield from _scalars(tag, value, skip)
        elif isinstance(value, numbers.Real):
            yield tag, float(value)

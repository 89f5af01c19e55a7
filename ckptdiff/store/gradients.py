"""Rows from the gradient probes. Where a step was recorded twice, the views show the later row."""

import time
from collections.abc import Iterable, Mapping

from ckptdiff.store.commit import commit
from ckptdiff.store.schema import frame
from ckptdiff.store.volumes import Volume


def add_gradients(
    volume: Volume, run: str, step: int, n_samples: int, layers: Mapping[str, Mapping[str, float]]
) -> None:
    now = time.time_ns()
    rows = [
        (run, step, name, n_samples, now, of["avg_per_sample_norm"], of["mean_grad_norm"])
        for name, of in layers.items()
    ]
    commit(volume, lambda store: store.append("gradients", frame("gradients", rows)))


def add_gradient_steps(volume: Volume, rows: Iterable[tuple[str, int, int, float, float | None]]) -> None:
    """Each row is a run, a step, when it was recorded, the gradient's norm and its running SNR."""
    steps = frame("gradient_steps", rows)
    commit(volume, lambda store: store.append("gradient_steps", steps))

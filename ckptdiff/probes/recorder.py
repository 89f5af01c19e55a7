"""Record the gradient norm and its running SNR at optimizer steps, through torch's global step hooks."""

import gc
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ckptdiff.probes.journal import Journal
from ckptdiff.probes.snr import WARM_UP, Averages
from ckptdiff.probes.vectors import dense, ratio, squared_norm

BETA = 0.98
STEPS_REMEMBERED = 64  # in which another optimizer may still reach the same step


@dataclass(slots=True)
class _Track:
    """One optimizer."""

    averages: Averages = field(default_factory=lambda: Averages(BETA))
    done: int = 0  # its steps so far
    coming: int = 0
    observed: int = 0


class Recorder:
    def __init__(self, store: str, run: str, every: int) -> None:
        self._every, self._journal = every, Journal(store, run)
        self._tracks: WeakKeyDictionary[Optimizer, _Track] = WeakKeyDictionary()
        self._steps: dict[int, dict[int, tuple[float, float, float, int]]] = {}
        self._broken = False

    def attach(self) -> None:
        register_optimizer_step_pre_hook(self._before)
        register_optimizer_step_post_hook(self._after)

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - no fault of the probe may stop the training
            self._broken = True
            print(
                f"ckptdiff: recording stops here, and training goes on ({type(error).__name__}: {error})",
                file=sys.stderr,
            )

    def _before(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any] | None:
        if self._broken:
            return None
        with self._harmless():
            if optimizer not in self._tracks:
                self._tracks[optimizer] = _Track(done=self._steps_before(optimizer))
            track, counter = self._tracks[optimizer], _counter(optimizer)
            track.coming = (track.done if counter is None else counter) + 1
            if track.coming % self._every:
                return None
            closure = kwargs.get("closure", args[1] if len(args) > 1 else None)
            if callable(closure):  # Lightning runs the backward pass inside the step
                watched = self._watching(closure, optimizer)
                return (
                    (args, kwargs | {"closure": watched})
                    if "closure" in kwargs
                    else ((args[0], watched, *args[2:]), kwargs)
                )
            self._observe(optimizer)
        return None

    def _after(self, optimizer: Optimizer, *_: Any) -> None:
        if track := self._tracks.get(optimizer):
            track.done = track.coming

    def _watching(self, closure: Callable[[], Any], optimizer: Optimizer) -> Callable[[], Any]:
        def watched() -> Any:
            loss = closure()
            if not self._broken:
                with self._harmless():
                    self._observe(optimizer)
            return loss

        return watched

    def _steps_before(self, optimizer: Optimizer) -> int:
        """SGD and Muon keep no counter. After a resume, that of an optimizer beside them stands in."""
        if not optimizer.state or _counter(optimizer) is not None:
            return 0
        others = (other for other in gc.get_objects() if issubclass(type(other), Optimizer) and "state" in vars(other))
        return max(((_counter(other) or 0) - (other in self._tracks) for other in others), default=0)

    @torch.no_grad()
    def _observe(self, optimizer: Optimizer) -> None:
        track = self._tracks[optimizer]
        # A fused optimizer is given scaled gradients, and skips the step itself on an overflow.
        scale, overflow = getattr(optimizer, "grad_scale", None), getattr(optimizer, "found_inf", None)
        if track.observed == track.coming or (overflow is not None and bool(overflow)):
            return
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        is_first_rank = _rank() == 0
        if not is_first_rank and not any(hasattr(parameter, "full_tensor") for parameter in parameters):
            return  # only sharded gradients need every rank to take part
        gradients = [None if p.grad is None else dense(p.grad) for p in parameters]
        if scale is not None:
            gradients = [None if g is None else g / scale.to(g.device) for g in gradients]
        squared = squared_norm(g for g in gradients if g is not None)
        if math.isfinite(squared):  # it is recorded, but must not spoil the averages for good
            track.averages.add(gradients, squared)
        track.observed = track.coming
        # By first parameter, so that an optimizer that wraps another counts once.
        parts = self._steps.setdefault(track.coming, {})
        parts[id(parameters[0])] = (
            squared,
            track.averages.signal(),
            track.averages.power,
            track.averages.count,
        )
        if len(self._steps) > STEPS_REMEMBERED:
            del self._steps[next(iter(self._steps))]
        squares, signals, powers, counts = zip(*parts.values(), strict=True)
        if is_first_rank:
            snr = ratio(sum(signals), sum(powers)) if min(counts) > WARM_UP else None
            self._journal.write(track.coming, math.sqrt(sum(squares)), snr)


def _counter(optimizer: Optimizer) -> int | None:
    """Some parameters get a gradient only now and then, so look at both ends, and at apex's group counter."""
    states = list(optimizer.state.values())
    holders = (*states[:2], *states[-2:], optimizer.param_groups[0])
    return max(
        (int(holder["step"]) for holder in holders if isinstance(holder, dict) and "step" in holder),
        default=None,
    )


def _rank() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    return int(os.environ.get("RANK", "0"))

"""The buffers between a reader thread and the GPU."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(slots=True)
class Slot:
    """A pinned buffer, its twin on the device, and the event after which the first may be refilled."""

    host: torch.Tensor
    device: torch.Tensor
    copied: Any = None


class Stage:
    """One reader thread's stream and its two slots.

    The thread fills one slot while the other is copied and measured. Its own work is ordered by the
    stream, and the copies of one thread overlap the kernels of another. On the CPU device, which
    Triton's interpreter uses, every step is synchronous and there is no stream.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream: Any = torch.cuda.Stream(device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]
        self._slots: list[Slot] = []

    def active(self) -> AbstractContextManager[Any]:
        return torch.cuda.stream(self._stream) if self._stream else nullcontext()  # it selects the device too

    def mark(self) -> Any:
        """An event that fires when all that was queued so far is done."""
        return self._stream.record_event() if self._stream else None

    def free_slot(self, nbytes: int) -> Slot:
        """The slot that was sent longest ago, once its copy has left it."""
        if not self._slots or len(self._slots[0].host) < nbytes:
            with self.active():
                self._slots = [self._allocate(nbytes), self._allocate(nbytes)]
        slot = self._slots[0]
        if slot.copied is not None:
            slot.copied.synchronize()
        return slot

    def send(self, nbytes: int) -> torch.Tensor:
        """Queue the copy of the slot that was just filled, and turn to the other."""
        slot = self._slots[0]
        slot.device[:nbytes].copy_(slot.host[:nbytes], non_blocking=True)
        slot.copied = self.mark()
        self._slots.reverse()
        return slot.device

    def upload(self, array: Any) -> torch.Tensor:
        host = torch.from_numpy(array)
        return host.pin_memory().to(self._device, non_blocking=True) if self._stream else host.clone()

    def _allocate(self, nbytes: int) -> Slot:
        host = torch.empty(max(nbytes, 1), dtype=torch.uint8, pin_memory=self._stream is not None)
        return Slot(host, torch.empty_like(host, device=self._device))

"""Files that are named by epoch and store no step. The optimizer's counter stands in, until it falls back."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ckptdiff.catalog.entry import Entry, History


class _End(NamedTuple):
    epoch: int
    step: int
    counter: int


def in_order_of_epochs(files: Iterable[Entry], history: History) -> Iterator[Entry]:
    """A counter that was reset would put a later epoch before an earlier one, or on top of it."""
    counted = []
    for each in files:
        if each.opened.place.is_counted and each.epoch is not None:
            counted.append((each.epoch, each))
        else:
            yield each
    epochs = {epoch for epoch, _ in counted}
    stored = (old for old in history.values() if counted and old.epoch not in epochs)
    ends = sorted(
        _End(e.epoch, e.id.step, e.optimizer_step) for e in stored if e.epoch is not None and e.optimizer_step
    )
    for epoch, each in sorted(counted, key=lambda item: item[0]):
        at, counter = bisect_left(ends, (epoch,)), each.optimizer_step or 0
        if at and (step := _step_after(ends[:at], epoch, counter)) > each.id.step:
            header = replace(each.opened, place=replace(each.opened.place, step=step))
            each = replace(each, id=each.id._replace(step=step), header=header)
        if counter:
            insort(ends, _End(epoch, each.id.step, counter))
        yield each


def _step_after(ends: list[_End], epoch: int, counter: int) -> int:
    first, last = ends[0], ends[-1]
    if counter > last.counter:
        return last.step + counter - last.counter
    pace = (last.step - first.step) / (last.epoch - first.epoch) if last.epoch > first.epoch else 0
    return last.step + max(counter, round(pace * (epoch - last.epoch)), 1)

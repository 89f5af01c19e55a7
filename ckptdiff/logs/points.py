"""Logged numbers, packed: a million take 30 MB."""

from array import array
from typing import NamedTuple

MOST_POINTS = 5_000_000  # in what one scan reads of one log
MOST_NAMES = 100_000
NAME_LENGTH = 200
UNKNOWN = -1  # for a step or an epoch


class LogError(Exception):
    """A log cannot be read at all. The message has the cause and the way out."""


class Series(NamedTuple):
    name: str
    split: str | None  # such as train or val, where a column says so


class Points:
    """In the order in which they were logged."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, str | None], int] = {}
        self.series, self.steps, self.epochs, self.values = array("q"), array("q"), array("q"), array("d")

    def __len__(self) -> int:
        return len(self.values)

    def add(self, name: str, value: float, step: int = UNKNOWN, epoch: int = UNKNOWN, split: str | None = None) -> None:
        self.series.append(self.numbers.setdefault((name, split), len(self.numbers)))
        self.steps.append(step)
        self.epochs.append(epoch)
        self.values.append(value)
        if len(self.values) > MOST_POINTS:
            raise too_large(f"more than {MOST_POINTS:,} new values")
        if len(self.numbers) > MOST_NAMES:
            raise too_large(f"more than {MOST_NAMES:,} names")

    def names(self) -> list[Series]:
        """What the numbers in `series` stand for."""
        return [Series(_text(name), split and _text(split)) for name, split in self.numbers]


def too_large(what: str) -> LogError:
    return LogError(f"it has {what}, which is the limit. Thin it out, or split it into several files.")


def _text(name: str) -> str:
    return name[:NAME_LENGTH].encode(errors="replace").decode()

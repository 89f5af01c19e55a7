"""Selectors: a substring or glob of tensor names, with an optional slice in Python's syntax."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ckptdiff.errors import CkptdiffError
from ckptdiff.spelling import nearest

Index = int | slice | None  # None is the ellipsis
AXIS = re.compile(r"(-?\d{1,18})|(-?\d{1,18})?:(-?\d{1,18})?(?::(\d{1,18})?)?|(\.\.\.)")


@dataclass(frozen=True, slots=True)
class Selector:
    pattern: str
    suffix: str = ""  # the slice as it ends a row's name, such as `[:,36:]`

    @classmethod
    def parse(cls, text: str) -> "Selector":
        pattern, bracket, rest = text.strip().partition("[")
        selector = cls(pattern.strip(), re.sub(r"\s", "", bracket + rest).replace(",]", "]"))
        if not selector.pattern:
            raise CkptdiffError(f"the selector {text!r} names no tensor. Write it like mlp.c_fc.weight.")
        selector.indices()
        return selector

    def __str__(self) -> str:
        return self.pattern + self.suffix

    def matches(self, name: str) -> bool:
        """Like a substring, a glob may start at any segment of the name."""
        if "*" in self.pattern or "?" in self.pattern:
            return fnmatch.fnmatchcase(name, self.pattern) or fnmatch.fnmatchcase(name, f"*.{self.pattern}")
        return self.pattern in name

    def indices(self) -> list[Index]:
        if not self.suffix:
            return []
        axes = [AXIS.fullmatch(part) for part in self.suffix[1:-1].split(",")]
        found = [axis for axis in axes if axis and int(axis[4] or 1)]
        if len(found) < len(axes) or not self.suffix.endswith("]") or self.suffix.count("...") > 1:
            raise CkptdiffError(
                f"the selector {str(self)!r} does not end in a slice. Write it like proj.weight[:, 36:], "
                "with whole numbers and a positive step."
            )
        return [
            None if axis[5] else int(axis[1]) if axis[1] else slice(*(n and int(n) for n in axis.groups()[1:4]))
            for axis in found
        ]

    def ranges(self, shape: tuple[int, ...]) -> list[range | int] | None:
        """What the slice takes along each axis of a tensor, or None if it does not fit or takes nothing."""
        indices = self.indices()
        spare = len(shape) - sum(index is not None for index in indices)
        if spare < 0:
            return None
        gap = indices.index(None) if None in indices else len(indices)
        indices[gap : gap + 1] = [slice(None)] * spare
        try:
            taken = [range(size)[index] for size, index in zip(shape, indices, strict=True) if index is not None]
        except IndexError:
            return None
        return None if self.suffix and range(0) in taken else taken

    def select(self, shapes: Iterable[tuple[str, tuple[int, ...]]]) -> list[str]:
        """The names that this matches and fits. None is an error that says what is near."""
        known = list(shapes)
        named = [(name, shape) for name, shape in known if self.matches(name)]
        if not named:
            near = ", ".join(nearest(self.pattern, (name for name, _ in known)))
            raise CkptdiffError(f"the selector {str(self)!r} matches no tensor. The nearest names: {near}.")
        fitting = [name for name, shape in named if self.ranges(shape) is not None]
        if not fitting:
            raise CkptdiffError(
                f"the slice of {str(self)!r} takes nothing from {named[0][0]}, "
                f"whose shape is {list(named[0][1])}. Correct the slice."
            )
        return list(dict.fromkeys(fitting))

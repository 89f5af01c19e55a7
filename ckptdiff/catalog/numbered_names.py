"""The numbers in a name such as `model_3.pt` or `dump7/`, where no word says what they count."""

import posixpath
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ckptdiff.discover.places import DATE_AND_TIME, DATED_SAVE, EPOCH, STEP, STEP_AFTER, STEP_FOLDER, number_in
from ckptdiff.formats.labels import EXTENSION, RUN_MARK

# A date, or a whole number that is no part of a decimal one.
NUMBER = re.compile(
    rf"{DATE_AND_TIME.pattern}|(?<![0-9])(?<![0-9]\.)(?<![0-9]e-)[0-9]{{1,12}}(?![0-9]|\.[0-9]|e-[0-9])"
)
DECIMAL = re.compile(r"[0-9]+\.[0-9]+")
SAYS_STEP = re.compile(
    rf"{STEP.pattern}|{STEP_AFTER.pattern}|{EPOCH.pattern}|(checkpoint|ckpt|chkpt|round)\W?_?\d", re.I
)
Level = Literal["file", "folder"]


@dataclass(frozen=True, slots=True)
class Name:
    """The last part of a path that has a number."""

    level: Level
    text: str
    family: tuple[str, ...]  # the same for its siblings
    spans: tuple[tuple[int, int], ...]  # of its numbers

    def number(self, slot: int) -> int:
        return int(re.sub(r"\D", "", self.text[slice(*self.spans[slot])]))

    def without(self, slot: int) -> str:
        return self.text[: self.spans[slot][0]] + self.text[self.spans[slot][1] :]

    @property
    def is_dated(self) -> bool:
        return bool(DATE_AND_TIME.search(self.text))

    @property
    def usual_number(self) -> int | None:
        """What its words alone would make its step."""
        return number_in(self.text)[0] if self.level == "file" or self.text.isdigit() else None


@lru_cache(maxsize=1 << 16)
def name_in(path: str) -> Name | None:
    """None where the words leave no doubt, as in `step500.pt` and `seed3/`."""
    above, last = posixpath.split(path)
    stem = EXTENSION.sub("", last)
    level: Level = "file" if stem != last or re.search(r"\.[a-z]\w*$", last) else "folder"
    text = re.sub(r"\.[a-z]\w*$", "", stem) if level == "file" else last
    if level == "file" and not NUMBER.search(RUN_MARK.sub("", text)):
        level, (above, text) = "folder", posixpath.split(above)
    masked = RUN_MARK.sub(lambda mark: "~" * len(mark[0]), text)
    spans = tuple(match.span() for match in NUMBER.finditer(masked))
    is_clear = STEP_FOLDER.fullmatch(text) or text.endswith(".ckpt") if level == "folder" else SAYS_STEP.search(text)
    if not spans or (is_clear and not DATED_SAVE.fullmatch(text)):
        return None
    pattern = NUMBER.sub("#", DECIMAL.sub("%", masked) if level == "file" else masked)
    return Name(level, text, (above, pattern, *RUN_MARK.findall(text), last if text not in last else ""), spans)

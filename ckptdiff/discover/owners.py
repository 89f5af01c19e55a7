"""Whose a log or a config file is, by where it lies."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ckptdiff.discover.places import COLLECTOR
from ckptdiff.formats.labels import RUN_MARK

# Folders that sort files by kind, and name no run: `logs/seed1` goes with `checkpoints/seed1`.
BY_KIND = re.compile(
    rf"{COLLECTOR.pattern}|(\w+_)?logs?|log_?dir|tb|tensorboard|tfevents|events|summar(y|ies)|csv|runs|models?"
    r"|outputs?|results?|metrics|configs?|\.hydra|vis_data",
    re.IGNORECASE,
)
# Folders that a logger makes for each start, or for each split.
OF_A_LOGGER = re.compile(r"version_\d+|train|val|validation|eval|test|[A-Z][a-z]{2}\d\d_\d\d-.*|\d{8}[-_]?\d{4,6}")
KIND_IN_A_NAME = re.compile(r"^(log|metrics|config)[-_.]|[-_.](log|metrics|history|config)$", re.IGNORECASE)

Key = tuple[str, ...]


class Owners:
    def __init__(self, homes: Mapping[str, str]) -> None:
        """`homes` has each run's folder."""
        self._runs = {home: run for run, home in homes.items()}
        self._below = Counter(folder for home in self._runs for folder in folders_above(home))
        self._by_key: dict[Key, list[str]] = defaultdict(list)
        for home in self._runs:
            self._by_key[_key(home)].append(home)

    def n_runs_in(self, folder: str) -> int:
        return self._below[folder] + (folder in self._runs)

    def owner_of(self, path: str, *, is_near: bool = False) -> str | None:
        """The run whose folder it is in, or whose name it mirrors. `is_near` rules out other subfolders."""
        folder, stem = posixpath.dirname(path), posixpath.splitext(posixpath.basename(path))[0]
        for name in (KIND_IN_A_NAME.sub("", stem), "/".join(RUN_MARK.findall(stem))):
            if name and not BY_KIND.fullmatch(name) and (home := self._mirrored(f"{folder}/{name}")):
                return self._runs[home]
        is_plain = True  # whether the way up so far has led only through folders that no other run could have
        for above in folders_above(path):
            name = posixpath.basename(above)
            home = above if above in self._runs else None if BY_KIND.fullmatch(name) else self._mirrored(above)
            if home is not None:
                has_other_runs = self._below[home] or (above != home and self._below[above] > 1)
                return self._runs[home] if is_plain or not (is_near or has_other_runs) else None
            is_plain = is_plain and bool(BY_KIND.fullmatch(name) or OF_A_LOGGER.fullmatch(name))
        return None

    def _mirrored(self, folder: str) -> str | None:
        homes = self._by_key.get(_key(folder), [])
        is_itself_a_kind = homes and BY_KIND.fullmatch(posixpath.basename(homes[0])) and self.n_runs_in(folder) > 1
        return homes[0] if len(homes) == 1 and not is_itself_a_kind else None


def folders_above(path: str) -> Iterator[str]:
    """The nearest first."""
    while (path := path.rpartition("/")[0]) and not path.endswith(":/"):
        yield path


def _key(folder: str) -> Key:
    return tuple(name for name in folder.split("/") if not BY_KIND.fullmatch(name))

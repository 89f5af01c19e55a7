"""A run is named by its folder. Where that name is taken, folders of its root go in front."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

from ckptdiff.catalog.folders import RunFolder


def names_for(folders: Sequence[RunFolder], earlier: Mapping[str, str], taken: Collection[str]) -> dict[str, str]:
    """By home, for folders that are new runs or have moved. `earlier` has, by home, what the latter were called."""
    names, used = {}, set(taken)
    wanted = Counter(folder.name for folder in folders)
    for folder in sorted(folders, key=lambda folder: (folder.home not in earlier, folder.home)):
        before = earlier.get(folder.home, "")
        # A run keeps its name if that still ends in its folder's, as `first/seed1` does.
        kept = [before] if f"/{before}".endswith(f"/{folder.name}") else []
        plain = [folder.name] if wanted[folder.name] == 1 else []
        name = next(name for name in _candidates(folder, [*plain, *kept]) if name not in used)
        used.add(name)
        names[folder.home] = name
    return names


def _candidates(folder: RunFolder, first: list[str]) -> Iterator[str]:
    yield from first
    above = [part for part in folder.root.split("/") if part]
    above = above[:-1] if above[-1:] == [folder.name] else above
    yield from ("/".join([*above[-depth:], folder.name]) for depth in range(1, len(above) + 1))
    yield from (f"{folder.name} ({number})" for number in count(2))

"""Group the files that the store does not know by the run's folder that they lie in."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ckptdiff.catalog.entry import Entry, History, home_of
from ckptdiff.catalog.epochs import in_order_of_epochs
from ckptdiff.formats.labels import ALIAS_WORD, label_of
from ckptdiff.records import CheckpointId


@dataclass(frozen=True, slots=True)
class RunFolder:
    home: str
    name: str  # that its place under the root gives
    root: str
    steps: History = field(default_factory=dict)  # the file with the best claim on each step
    others: tuple[Entry, ...] = ()  # further files for those steps, and files with no step

    def holding(self, files: Iterable[Entry]) -> "RunFolder":
        """A numbered name goes before `last` or `best`."""
        steps: History = {}
        others = []
        for each in sorted(files, key=lambda each: (not each.opened.place.numbered, -each.nbytes, each.path)):
            if each.opened.place.step is None or each.id.step in steps:
                others.append(each)
            else:
                steps[each.id.step] = each
        return replace(self, steps=dict(sorted(steps.items())), others=tuple(others))


def lone_folder(entry: Entry, home: str, name: str, root: str) -> RunFolder:
    """A run that is one file, as its step 0."""
    header = replace(entry.opened, place=replace(entry.opened.place, step=0, numbered=True))
    return RunFolder(home, name, root, {0: replace(entry, id=CheckpointId(name, 0), home=home, header=header)})


def _of_aliases(home: str, aliases: list[Entry], has_a_step: bool) -> RunFolder:
    """`best` and `last` with no step are one run. The last is its step 0, and the others must be copies of it."""
    first, *others = sorted(aliases, key=lambda each: ("best" in each.opened.place.stem.lower(), each.path))
    if has_a_step:
        return RunFolder(home, first.id.run, first.root, others=(first, *others))
    return replace(lone_folder(first, home, first.id.run, first.root), others=tuple(others))


def folders_of(opened: Iterable[Entry], runs: Mapping[str, History]) -> list[RunFolder]:
    """A file with no step and no numbered neighbours is a run of its own, unless it is called `best` or `last`."""
    by_home: dict[str, list[Entry]] = defaultdict(list)
    for each in opened:
        by_home[each.opened.place.home].append(each)
    stored = {home_of(history): history for history in runs.values()} if by_home else {}
    lone = {history[0].path: history[0] for history in runs.values() if history.keys() == {0}}
    crowded = {posixpath.dirname(path) for path, old in lone.items() if old.home == path}
    folders = []
    for home, files in by_home.items():
        history = stored.get(home, {})
        if max(history, default=0) or any(each.opened.place.step is not None for each in files):
            folders.append(RunFolder(home, files[0].id.run, files[0].root).holding(in_order_of_epochs(files, history)))
            continue
        aliases = [each for each in files if ALIAS_WORD.search(each.opened.place.stem)]
        is_beside_one = 0 in history and history[0].source and ALIAS_WORD.search(posixpath.basename(history[0].path))
        if (
            aliases
            and (len(aliases) > 1 or is_beside_one)
            and len({label_of(a.opened.place.stem) for a in aliases}) == 1
        ):
            folders.append(_of_aliases(home, aliases, has_a_step=bool(is_beside_one)))
            files = [each for each in files if each not in aliases]
            crowded.add(home)
        has_neighbour = home in crowded or any(old.source for old in history.values())
        is_alone = len(files) == 1 and not has_neighbour
        for each in files:
            stem, is_in_root = each.opened.place.stem, posixpath.dirname(each.path) == each.root
            name = each.id.run if is_alone else stem if is_in_root else f"{each.id.run}/{stem}"
            own_home = lone[each.path].home if each.path in lone else None
            folders.append(lone_folder(each, own_home or (home if is_alone else each.path), name, each.root))
    return folders

"""Siblings whose names differ in a number: is that their step, or does it tell runs apart?

What the store has decided holds, so that a run keeps its name when its siblings are deleted. Else the files are asked.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ckptdiff.catalog.entry import Entry
from ckptdiff.catalog.numbered_names import Name, name_in
from ckptdiff.discover.order import Verdict, verdict_on
from ckptdiff.discover.places import DATED_SAVE, Context
from ckptdiff.errors import CheckpointError
from ckptdiff.formats.checkpoint import Checkpoint, Source

# The last resort: runs from one start, with a setting that rises, lie in a row as steps do.
SAYS_RUN = re.compile(r"(?<![a-z])(lr|wd|bs|batch|beta|alpha|rank|r|v|version|exp|job|part|stage|try|s)[-_=]?$", re.I)
PROBED = 5
SETTLED = 3  # stored siblings, after which the store's verdict stands
Open = Callable[[Source], Checkpoint]


def judged_series(
    sources: Sequence[Source], stored: Iterable[Entry], known: Collection[str], runs: Collection[str], open_source: Open
) -> Iterator[tuple[str, Context]]:
    """By path. `known` has the paths that need no new look, and `runs` the folders that cannot be single steps."""
    families: dict[tuple[str, ...], dict[Source, Name]] = defaultdict(dict)
    for source in sources:
        if (name := name_in(source.path)) and not (name.level == "folder" and source.folder in runs):
            families[name.family][source] = name
    earlier: dict[tuple[str, ...], list[tuple[Name, Entry]]] = defaultdict(list)
    for entry in stored if families else ():
        if entry.home and not entry.is_base and (name := name_in(entry.path)):
            earlier[name.family].append((name, entry))
    for family, members in families.items():
        has_news = any(source.path not in known for source in members)
        found = _as_stored(earlier[family], has_news)
        is_news = found is None and has_news
        if is_news:
            found = _from_files(members, open_source) or _from_names(members, earlier[family])
        slot, verdict = found or (0, None)
        if verdict:
            steps = {} if is_news else {entry.path: entry.id.step for _, entry in earlier[family]}
            yield from (
                (path, replace(each, is_news=is_news)) for path, each in _contexts(members, slot, verdict, steps)
            )


def _as_stored(earlier: Sequence[tuple[Name, Entry]], has_news: bool) -> tuple[int, Verdict | None] | None:
    """Which number was judged, and how. None leaves it open, and a verdict of None leaves it to the words."""
    by_run: dict[str, list[tuple[Name, Entry]]] = defaultdict(list)
    for name, entry in earlier:
        by_run[entry.id.run].append((name, entry))
    longest = max(by_run.values(), key=len, default=[])
    if len(longest) < 2 and len(earlier) < SETTLED and has_news:
        return None
    if all(name.usual_number == entry.id.step for name, entry in earlier) and len(longest) == len(earlier):
        return 0, None
    if len(longest) > 1 or any(DATED_SAVE.fullmatch(name.text) for name, _ in earlier[:1] if len(earlier) == 1):
        slots = (slot for slot in _slots(longest[0][0]) if len({name.number(slot) for name, _ in longest}) > 1)
        return next(slots, 0), Verdict(True, "the store has its siblings as steps")
    is_marked = all(str(entry.home).endswith(f"/{name.text}") for name, entry in earlier)
    return 0, Verdict(False, "the store has its siblings as runs") if is_marked else None


def _from_files(members: Mapping[Source, Name], open_source: Open) -> tuple[int, Verdict] | None:
    """Each number is tried on siblings that differ in it alone or, failing that, on any."""
    apart, (first, *_) = None, members.values()
    for slot in _slots(first):
        alike = [source for source, name in members.items() if name.without(slot) == first.without(slot)]
        numbered = {members[source].number(slot): source for source in (alike if alike[1:] else members)}
        if len(numbers := sorted(numbered)[:PROBED]) < 2:
            continue
        before = first.text[: first.spans[slot][0]]
        is_plausible = (first.level == "file" and not before[-1:].isalpha()) or first.usual_number is not None
        try:
            saves = [open_source(numbered[number]) for number in numbers]
            verdict = verdict_on(saves, numbers, is_plausible=is_plausible and not SAYS_RUN.search(before))
        except (CheckpointError, OSError):  # which the scan reports when it opens them
            return None
        if verdict and verdict.are_steps and not SAYS_RUN.search(before):
            return slot, verdict
        apart = apart or (verdict and not verdict.are_steps and (slot, verdict))
    return apart or None


def _from_names(members: Mapping[Source, Name], earlier: Sequence[tuple[Name, Entry]]) -> tuple[int, Verdict] | None:
    (source, name), *others = members.items()
    if DATED_SAVE.fullmatch(name.text):
        return 0, Verdict(True, "its name is that of a save, with a date")
    slot = _slots(name)[0]
    gone = [old for old, entry in earlier if entry.path != source.path and old.number(slot) < name.number(slot)]
    if gone and not others and name.level == "file" and not name.text[: name.spans[slot][0]][-1:].isalpha():
        return slot, Verdict(True, "it has taken the place of a sibling with a lower number")
    return None


def _slots(name: Name) -> list[int]:
    """The likeliest step first."""
    return sorted(range(len(name.spans)), key=lambda slot: (name.number(slot) != name.usual_number, -slot))


def _contexts(
    members: Mapping[Source, Name], slot: int, verdict: Verdict, steps: Mapping[str, int]
) -> Iterator[tuple[str, Context]]:
    """Dates are no steps, so such saves are counted, on from those that the store has in `steps`."""
    count = max(steps.values(), default=0)
    for source, name in sorted(members.items(), key=lambda item: item[1].text):
        context = Context(name.level, verdict.are_steps, evidence=(verdict.evidence,))
        if not verdict.are_steps:
            yield source.path, replace(context, mark=name.text if name.level == "file" else "")
        elif name.is_dated:
            count += source.path not in steps
            yield source.path, replace(context, number=steps.get(source.path, count), is_ordinal=True)
        else:
            yield source.path, replace(context, number=name.number(slot))

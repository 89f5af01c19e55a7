"""Files that have the path and the stamp of a stored row need not be opened."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ckptdiff.catalog.entry import Catalog, Copy, Found, History
from ckptdiff.catalog.listing import Listing
from ckptdiff.formats.checkpoint import Naming


@dataclass(frozen=True, slots=True)
class Recognised:
    runs: Mapping[str, History]  # every stored entry, with a source if its file was listed unchanged
    copies: Mapping[str, list[Copy]]  # by run: those that are still there, or lie where this scan does not look
    others: list[Found]


def recognise(stored: Catalog, listed: Listing) -> Recognised:
    runs: dict[str, History] = defaultdict(dict)
    for each in sorted(stored.entries):
        runs[each.run][each.step] = stored.entries[each]
    entries = {(entry.path, entry.stamp): entry for entry in stored.entries.values() if not entry.is_base}
    # A copy whose original was never measured has the step to itself.
    noted = {copy.path: copy for copy in stored.copies if copy.is_abandoned or _has_original(copy, runs)}
    copies: dict[str, list[Copy]] = defaultdict(list)
    for copy in noted.values():
        if not listed.sees(copy.path):
            copies[copy.run].append(copy)

    others = []
    for found in listed.files:
        stamp, known_copy = listed.naming.stamp(found.source), noted.get(found.path)
        if entry := entries.get((found.path, stamp)):
            runs[entry.id.run][entry.id.step] = replace(entry, source=found.source, naming=listed.naming)
        elif known_copy and known_copy.stamp == (Naming().stamp(found.source) if known_copy.is_abandoned else stamp):
            copies[known_copy.run].append(replace(known_copy, source=found.source))
        else:
            others.append(found)
    histories = {run: _with_naming(runs[run], listed.naming) for run in sorted(runs.keys() | copies.keys())}
    return Recognised(histories, copies, others)


def _has_original(copy: Copy, runs: Mapping[str, History]) -> bool:
    return copy.run in runs and (copy.step is None or copy.step in runs[copy.run])


def _with_naming(history: History, naming: Naming) -> History:
    """Format 1 has the flags only inside the stamps. One stamp that fits shows what they were for the run."""
    if all(entry.naming for entry in history.values()) or not any(entry.source for entry in history.values()):
        return history
    return {step: replace(entry, naming=entry.naming or naming) for step, entry in history.items()}

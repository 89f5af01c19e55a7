"""What a scan says in a line: what it superseded or followed, and what it could not name."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from ckptdiff.catalog.entry import Catalog, Entry
from ckptdiff.catalog.listing import Listing
from ckptdiff.catalog.reconcile import Reconciled
from ckptdiff.discover.places import printable
from ckptdiff.pipeline.beside import Beside
from ckptdiff.pipeline.remembered import Pass, as_flags
from ckptdiff.records import CheckpointId, Resume
from ckptdiff.wording import counted, some

MOST_LINES, MOST_RESUMES = 6, 2


def of_memory(asked: Pass, frozen: Sequence[str]) -> Iterator[str]:
    if flags := " ".join(as_flags(asked.recalled | {"frozen": list(frozen)})):
        yield f"In use from earlier scans of {asked.options.roots[0]}: {flags}. --without OPTION turns one off."


def of_resumes(before: Collection[Resume], now: Iterable[Resume]) -> Iterator[str]:
    new = [each for each in now if each not in before]
    for each in new[:MOST_RESUMES]:
        since = f"{each.source.run} at step {each.source.step}: {each.evidence}"
        whole = f"{each.start.run} resumes {since}. They are shown as one run, under the first folder's name."
        yield whole if each.training else f"{each.start.run} is a branch of {since}."
    if new[MOST_RESUMES:]:
        yield f"And {len(new) - MOST_RESUMES} more: see `ckptdiff sql 'from resumes'`."


def of_changes(stored: Catalog, catalog: Reconciled) -> Iterator[str]:
    for lines, verb in ((_followed(stored, catalog), "Followed"), (_superseded(catalog), "Superseded rows of")):
        yield from lines[:MOST_LINES]
        if len(lines) > MOST_LINES:
            yield f"{verb} {len(lines) - MOST_LINES} more."
    if catalog.changes.superseded:
        yield "Those rows have left the views, and are kept: see `ckptdiff sql 'from superseded'`."


def of_reading(listing: Listing, catalog: Reconciled) -> Iterator[str]:
    for glob in sorted(listing.excluded.unused):
        yield f"--exclude {glob} matches nothing under the roots."
    opened = (entry for entry in catalog.entries.values() if entry.header and not entry.is_base)
    if unnamed := {entry.id.run: entry.opened for entry in opened if entry.opened.n_numbered_states}:
        run, header = next(iter(unnamed.items()))
        others = f" and {len(unnamed) - 1} more runs" if len(unnamed) > 1 else ""
        way_out = "To name them, list the parameters in the optimizer's order in a file, and pass --param-names FILE."
        if listing.naming.param_names:
            way_out = "The list in --param-names does not fit them."
        yield (
            f"In {run}{others}, the files do not determine the parameter of {header.n_numbered_states} of "
            f"{header.n_states} optimizer entries. Those are numbered, like #0.12. {way_out}"
        )


def _followed(stored: Catalog, catalog: Reconciled) -> list[str]:
    earlier = {new: old for old, new in catalog.changes.renamed.items()}
    moved: dict[str, list[Entry]] = defaultdict(list)
    for entry in catalog.changes.updated:
        old = stored.entries[CheckpointId(earlier.get(entry.id.run, entry.id.run), entry.id.step)]
        if entry.path != old.path and entry.home != old.home:
            moved[entry.id.run].append(entry)
    lines = []
    for run, entries in moved.items():
        if run in earlier:
            lines.append(f"Followed {earlier[run]} to {entries[-1].home}, which has its weights. It is now {run}.")
        elif entries[-1].home:
            lines.append(f"Followed {run} to {entries[-1].home}, which has its weights.")
        else:
            lines.append(f"Followed {_steps(run, [e.id.step for e in entries])} to {entries[-1].path}.")
    return lines


def _superseded(catalog: Reconciled) -> list[str]:
    steps: dict[tuple[str, str, bool], list[int]] = defaultdict(list)
    for each in catalog.changes.superseded:
        steps[each.id.run, each.reason, each.roles is not None].append(each.id.step)
    return [
        f"Superseded {'a part of ' if is_partial else ''}{_steps(run, of_run)}: {reason}."
        for (run, reason, is_partial), of_run in steps.items()
    ]


def _steps(run: str, steps: list[int]) -> str:
    if len(steps) == 1:
        return f"{run} at step {steps[0]}"
    return f"{len(steps)} checkpoints of {run}, steps {min(steps)} to {max(steps)}"


def of_trackers(listing: Listing, runs: Sequence[Beside]) -> Iterator[str]:
    """Only where a run has no log, since a tracker often has the runs of other folders too."""
    if not (bare := [each.run for each in runs if not each.logs]):
        return
    if listing.unread_trackers:
        whose = " and ".join(listing.unread_trackers)
        yield f"The logs of {whose} cannot be read. Export them as a table, for --metrics FILE."
    taken = {writer.id for each in runs for writer in each.tracked.values()}
    if spare := [each for each in listing.tracked if each.id not in taken]:
        yield (
            f"No log was found for {some(bare)}. Nothing shows which is theirs among "
            f"{counted(len(spare), 'tracked run')}, such as {printable(spare[0].path)}. "
            "Give a tracked run its folder's name, or put its id in the folder's path."
        )

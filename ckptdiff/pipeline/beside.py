"""The files that lie beside each run's checkpoints."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from ckptdiff.catalog.entry import Entry, History, home_of
from ckptdiff.catalog.listing import Listing, root_of
from ckptdiff.discover.folders import HYDRA
from ckptdiff.discover.owners import Owners, folders_above
from ckptdiff.discover.places import COLLECTOR, printable
from ckptdiff.discover.trackers import writers_of
from ckptdiff.discover.walk import side_files_in
from ckptdiff.formats.files import File
from ckptdiff.logs.configs import is_called_config, is_only_called_config, may_be_config
from ckptdiff.logs.readers import reader_of
from ckptdiff.logs.tracked import Tracked, is_of_a_tracker
from ckptdiff.sorting import natural


@dataclass(slots=True)
class Beside:
    """Each list has the file that counts most last."""

    run: str
    home: str
    history: History
    logs: list[File] = field(default_factory=list)
    configs: list[File] = field(default_factory=list)
    shared: set[File] = field(default_factory=set)  # the configs that lie above several runs
    of_steps: dict[int, list[File]] = field(default_factory=dict)  # the configs in a checkpoint's own folder
    tracked: dict[File, Tracked] = field(default_factory=dict)  # those of `configs` that are a tracker's settings

    def source_of(self, file: File) -> str:
        return posixpath.relpath(f"/{printable(file.path)}", f"/{self.home}")


def beside_runs(listing: Listing, entries: Iterable[Entry], runs: Collection[str]) -> list[Beside]:
    histories: dict[str, History] = defaultdict(dict)
    for entry in entries:
        if not entry.is_base:
            histories[entry.id.run][entry.id.step] = entry
    homes = {run: home for run, history in histories.items() if (home := home_of(history))}
    stored = {
        run: {step: e for step, e in histories[run].items() if e.is_stored} for run in sorted(runs) if run in homes
    }
    found = {run: Beside(run, homes[run], history) for run, history in stored.items() if history}
    above_roots = {each.home for each in found.values() if not root_of(each.home, listing.roots)}
    outside = (file for home in above_roots for file in side_files_in(home))
    files = {*listing.side_files, *(file for file in outside if not listing.excluded.names("", file.path))}
    if listing.tracked:
        _add_tracked(found, listing.tracked)
    if files := {file for file in files if not is_of_a_tracker(file.path)}:
        ordered, owners = sorted(files, key=lambda file: natural(file.path)), Owners(homes)
        _add_logs(found, [file for file in ordered if not may_be_config(file.path)], owners)
        _add_configs(found, [file for file in ordered if may_be_config(file.path)], owners)
    return list(found.values())


def _add_tracked(found: dict[str, Beside], tracked: Sequence[Tracked]) -> None:
    written = {
        run: [entry.source.written for entry in each.history.values() if entry.source and entry.source.written]
        for run, each in found.items()
    }
    for run, writers in writers_of(tracked, {run: each.home for run, each in found.items()}, written).items():
        found[run].logs += (file for writer in writers for file in writer.logs())
        found[run].tracked = {writer.config(): writer for writer in writers}
        found[run].configs += found[run].tracked


def _add_logs(found: dict[str, Beside], files: list[File], owners: Owners) -> None:
    """Of a log that each checkpoint restates, only the last copy is read, and never one that a rollback left behind."""
    restated = {}
    for file in files:
        if getattr(reader_of(file.path), "IS_IN_EACH_CHECKPOINT", False):
            restated[printable(posixpath.dirname(file.path))] = file
        elif (run := owners.owner_of(printable(file.path))) in found:
            found[run].logs.append(file)
    for each in found.values() if restated else ():
        paths = (each.history[step].path for step in sorted(each.history, reverse=True))
        folders = (folder for path in paths for folder in (path, posixpath.dirname(path)) if folder != each.home)
        last = next((folder for folder in folders if folder in restated), None)
        each.logs += [restated[folder] for folder in (each.home, last) if folder in restated]


def _add_configs(found: dict[str, Beside], files: list[File], owners: Owners) -> None:
    by_folder: dict[str, list[File]] = defaultdict(list)
    for file in files:
        by_folder[printable(posixpath.dirname(file.path)).removesuffix(f"/{HYDRA}")].append(file)
    for each in found.values():
        for folder in reversed(list(folders_above(each.home))):
            above = [file for file in by_folder.get(folder, ()) if is_only_called_config(file.path)]
            each.configs += above
            each.shared.update(file for file in above if owners.n_runs_in(folder) > 1 and HYDRA not in file.path)
        for step, entry in each.history.items():
            folder = entry.path if entry.path in by_folder else posixpath.dirname(entry.path)
            is_a_steps_own = folder.startswith(f"{each.home}/") and not COLLECTOR.fullmatch(posixpath.basename(folder))
            if folder in by_folder and is_a_steps_own:
                each.of_steps[step] = [file for file in by_folder[folder] if is_called_config(file.path)]
    for folder, of_folder in by_folder.items():
        for file in of_folder:
            run = owners.owner_of(printable(file.path), is_near=True)
            is_ours = run in found and (
                is_called_config(file.path) or (len(of_folder) == 1 and folder == found[run].home)
            )
            if run and is_ours and file not in found[run].configs:
                found[run].configs.append(file)

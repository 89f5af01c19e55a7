"""List the folders under a root, local or remote, and leave out those that cannot hold a checkpoint or a log."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ckptdiff.discover import crowds
from ckptdiff.discover.companions import unclaimed_in
from ckptdiff.discover.exclusions import Exclusions
from ckptdiff.discover.parts import records_in
from ckptdiff.discover.places import printable
from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.checkpoint import Folder, Source
from ckptdiff.formats.files import (
    File,
    files_below,
    filesystem,
    is_remote_file,
    local_file,
    remote_file,
)
from ckptdiff.formats.layouts import find_sources, layout_plugins
from ckptdiff.logs.configs import may_be_config
from ckptdiff.logs.readers import reader_of
from ckptdiff.records import Problem

PASSED_OVER = ("__pycache__", "node_modules", "site-packages", "lost+found")
HYDRA, WANDB = ".hydra", "wandb"
OWN_MARKERS = ("ckptdiff.json", "ckptdiff-reference")  # a store, and a folder of kept references


def side_files_of(folder: Folder, sources: Sequence[Source]) -> list[File]:
    """A checkpoint's own files are none, except the one in which Trainer keeps its log."""
    claimed = {file.name for source in sources for file in source.files} - {"trainer_state.json"}
    others = (file for name, file in folder.files.items() if name not in claimed and not name.startswith("."))
    return [file for file in others if may_be_config(file.path) or reader_of(file.path)]


def _is_searched(folders: Sequence[str]) -> bool:
    """Of a path from the root. Below its runs' folders, W&B keeps only copies of what is elsewhere."""
    is_plain = all(name == HYDRA or not (name.startswith(".") or name in PASSED_OVER) for name in folders)
    return is_plain and WANDB not in folders[:-2]


def local_folder(path: str, *, may_skim: bool = False) -> Folder:
    """When skimming, a crowded folder is given no files if a sample of them has nothing of interest."""
    os.stat(f"{path}/.")  # noqa: PTH116 - a folder that may be listed but not entered must not look empty
    names, folders = list[str](), list[str]()
    with os.scandir(path) as entries:
        for entry in entries:
            try:
                (folders if entry.is_dir() else names).append(entry.name)
            except OSError:  # a link to itself
                continue

    if may_skim and len(names) >= crowds.CROWD and not _may_be_of_interest(path, crowds.sample_of(names)):
        names = []
    files = {name: file for name in names if (file := _local_file(posixpath.join(path, name)))}
    return Folder(path, files, tuple(sorted(folders)), partial(_local_files_below, path))


def _may_be_of_interest(path: str, names: Sequence[str]) -> bool:
    folder = Folder(path, {name: File(posixpath.join(path, name), 1 << 20, "") for name in names}, ())
    is_known = _is_own(folder) or records_in(folder) or side_files_of(folder, ()) or find_sources(folder)
    return bool(names and (is_known or any(unclaimed_in(folder, ()))))


def _local_file(path: str) -> File | None:
    try:
        return local_file(path, os.stat(path))  # noqa: PTH116 - pathlib would take most of the time
    except OSError:  # a dangling link, or a file deleted since the listing
        return None


def _is_own(folder: Folder) -> bool:
    return any(marker in folder.files for marker in OWN_MARKERS)


def _local_files_below(path: str) -> Iterator[File]:
    return (file for file in files_below(path) if posixpath.dirname(file.path) != path)


def local_folders(root: str, excluded: Exclusions, problems: list[Problem]) -> Iterator[Folder]:
    """Real folders before links, so that `latest -> checkpoint-500` and loops lead to nothing new."""
    if not Path(root).is_dir():
        raise CkptdiffError(f"{root} does not exist. Check the path.")
    seen, has_plugins = set[tuple[int, int]](), bool(layout_plugins()[0])
    real, linked = [root], list[str]()
    while real or linked:
        path = (real or linked).pop()
        try:
            status = Path(path).stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            # A plugin may want any file, and a glob that names only skipped files would seem to name none.
            folder = local_folder(path, may_skim=not (has_plugins or excluded.unused))
        except OSError as error:
            detail = (
                f"the folder cannot be read ({error.strerror}). Grant access to it, or leave it out with --exclude."
            )
            problems.append(Problem(printable(path), None, None, None, "unlistable", detail))
            continue
        if not _is_own(folder):
            folder = _without(folder, root, excluded) if excluded else folder
            yield folder
            above = path.removeprefix(root).split("/")[1:][-2:]
            for child in (Path(path, name) for name in reversed(folder.folders) if _is_searched([*above, name])):
                if not child.is_symlink():
                    real.append(str(child))
                elif not Path(root).resolve().is_relative_to(child.resolve()):
                    linked.append(str(child))


def _without(folder: Folder, root: str, excluded: Exclusions) -> Folder:
    files = {name: file for name, file in folder.files.items() if not excluded.names(root, file.path)}
    folders = tuple(name for name in folder.folders if not excluded.names(root, f"{folder.path}/{name}"))
    return replace(folder, files=files, folders=folders)


def remote_folder(url: str) -> Folder:
    infos = {posixpath.basename(i["name"]): i for i in filesystem(url).ls(url, detail=True) if is_remote_file(i)}
    return Folder(url, {name: remote_file(f"{url}/{name}", info) for name, info in infos.items()}, ())


def remote_folders(root: str, excluded: Exclusions) -> Iterator[Folder]:
    """One paged listing of every key is far fewer requests than one for each folder."""
    remote = filesystem(root)
    remote.invalidate_cache()
    prefix, by_folder = remote._strip_protocol(root).rstrip("/"), dict[str, dict[str, File]]()
    for key, info in sorted(remote.find(root, detail=True).items()):
        *parents, name = key.removeprefix(prefix).strip("/").split("/")
        folder = "/".join([root, *parents])
        if is_remote_file(info) and _is_searched(parents) and not excluded.covers(root, f"{folder}/{name}"):
            by_folder.setdefault(folder, {})[name] = remote_file(f"{folder}/{name}", info)
    own = tuple(f"{path}/" for path, files in by_folder.items() if any(marker in files for marker in OWN_MARKERS))

    def below(path: str) -> list[File]:
        return [file for folder, files in by_folder.items() if folder.startswith(f"{path}/") for file in files.values()]

    listed = ((path, files) for path, files in by_folder.items() if not f"{path}/".startswith(own))
    return (Folder(path, files, (), partial(below, path)) for path, files in listed)

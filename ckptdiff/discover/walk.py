"""Let the layouts find the checkpoints in each folder under a root."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from ckptdiff.discover.companions import by_content, unclaimed_in
from ckptdiff.discover.exclusions import Exclusions
from ckptdiff.discover.folders import (
    HYDRA,
    WANDB,
    local_folder,
    local_folders,
    remote_folder,
    remote_folders,
    side_files_of,
)
from ckptdiff.discover.parts import joined, records_in
from ckptdiff.discover.places import printable
from ckptdiff.discover.samples import sorted_out
from ckptdiff.entry_points import Failure
from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.checkpoint import Folder, Naming, Source
from ckptdiff.formats.files import (
    File,
    is_remote,
    remote_errors,
    stat,
)
from ckptdiff.formats.index import open_checkpoint
from ckptdiff.formats.layouts import find_sources, huggingface, plain, ranks
from ckptdiff.logs.readers import reader_failures
from ckptdiff.records import Problem

# Trackers whose files no reader knows.
UNREAD_TRACKERS = {".aim": "Aim", ".neptune": "Neptune", ".cometml-runs": "Comet", "swanlog": "SwanLab"}
MOST_SORTED_OUT = 20  # files in a folder that is to be one checkpoint
DIGITS = re.compile("[0-9]+")


@dataclass(slots=True)
class Walked:
    sources: list[Source] = field(default_factory=list)
    side_files: list[File] = field(default_factory=list)  # those that may be logs or configs
    unclaimed: list[File] = field(default_factory=list)  # those that only their contents could show to be checkpoints
    problems: list[Problem] = field(default_factory=list)  # the folders that could not be listed
    of_plugins: list[Problem] = field(default_factory=list)
    unread_trackers: set[str] = field(default_factory=set)


def walk(root: str, excluded: Exclusions | None = None) -> Walked:
    """Every checkpoint under a folder, and what lies beside them."""
    found, failures, records = Walked(), list[Failure](), {}
    excluded = excluded or Exclusions()
    try:
        with remote_errors(root):
            if file := stat(root):
                return Walked([_source_of(file)])
            folders = (
                remote_folders(root, excluded) if is_remote(root) else local_folders(root, excluded, found.problems)
            )
            for folder in (folder for folder in folders if folder.files or folder.folders):
                is_wandbs = WANDB in folder.path.removeprefix(root).split("/")
                found.sources += (of_folder := [] if is_wandbs else find_sources(folder, failures))
                found.side_files += (
                    f for f in side_files_of(folder, of_folder) if not is_wandbs or f.path.endswith(WANDB)
                )
                found.unclaimed += () if is_wandbs else unclaimed_in(folder, of_folder)
                found.unread_trackers.update(filter(None, map(UNREAD_TRACKERS.get, folder.folders)))
                if of_trainer := records_in(folder):
                    records[folder.path] = of_trainer
    except OSError as error:
        raise CkptdiffError(f"{root} cannot be listed: {error.strerror or error}.") from error
    problems = [
        Problem(printable(root), None, None, each.plugin, "plugin_failed", printable(each.detail))
        for each in (*failures, *reader_failures())
    ]
    claimed = (
        {*found.side_files, *(file for source in found.sources for file in source.files)} if found.unclaimed else ()
    )
    found.unclaimed = [file for file in found.unclaimed if file not in claimed]
    return replace(found, sources=joined(root, found.sources, records), of_plugins=problems)


def side_files_in(path: str) -> list[File]:
    """Those directly in a folder that lies above a root, and Hydra's there."""
    files: list[File] = []
    for each in (path, f"{path}/{HYDRA}"):
        with suppress(OSError), remote_errors(each):
            folder = remote_folder(each) if is_remote(each) else local_folder(each)
            files += side_files_of(folder, find_sources(folder))
    return files


def one_source(path: str) -> Source:
    """The checkpoint that a user means by a path."""
    found = walk(path)
    sources = [source for source in found.sources if source.path == path] or found.sources
    if len(sources) != 1 and len(sources) <= MOST_SORTED_OUT:
        open_source = partial(open_checkpoint, naming=Naming())
        sources, _ = sorted_out(path, sources, by_content(found.unclaimed), (), open_source)
    if len(sources) == 1:
        return sources[0]
    if not sources:
        raise no_checkpoints(path, [*found.problems, *found.of_plugins])
    examples = ", ".join(source.path for source in sources[:2])
    raise CkptdiffError(f"{path} holds {len(sources)} checkpoints. Name one of them, such as {examples}.")


def around(source: Source) -> Walked:
    """What lies in a local checkpoint's folder, and in those beside it whose names differ only in their digits."""
    found, (above, name) = Walked(), posixpath.split(source.folder)
    with suppress(OSError):
        alike = (each for each in local_folder(above).folders if DIGITS.sub("0", each) == DIGITS.sub("0", name))
        for folder in (local_folder(posixpath.join(above, each)) for each in alike):
            found.sources += (of_folder := find_sources(folder))
            found.side_files += side_files_of(folder, of_folder)
            found.unclaimed += unclaimed_in(folder, of_folder)
    return replace(found, sources=joined(above, found.sources, {}))


def two_sources(a: str, b: str) -> list[Source]:
    """The files of two ranks of one checkpoint each stand for themselves."""
    sources = [one_source(a), one_source(b)]
    files = [file for path in (a, b) for file in sources[0].files if file.path == path]
    if sources[0].layout == ranks.NAME and len(set(files)) == 2:
        return [Source(plain.NAME, file.path, (file,)) for file in files]
    return sources


def no_checkpoints(root: str, problems: Sequence[Problem]) -> CkptdiffError:
    if problems:
        return CkptdiffError(f"{root} holds no checkpoints that can be read. {problems[0].path}: {problems[0].detail}")
    return CkptdiffError(
        f"{root} holds no checkpoints. Name a folder with files such as .pt, .ckpt, .safetensors or .keras, "
        "or with Hugging Face, DCP, DeepSpeed or Orbax folders, anywhere under it."
    )


def _source_of(file: File) -> Source:
    """A file that was named outright, with what belongs to it. A shard stands for its whole checkpoint."""
    parent = posixpath.dirname(file.path)
    folder = Folder(parent, {}, ())
    with suppress(OSError):
        folder = remote_folder(parent) if is_remote(parent) else local_folder(parent)
    for source in find_sources(folder.without(huggingface.alternatives(folder, file.name))):
        if file.name in source.named() and (source.layout != plain.NAME or source.path == file.path):
            return source
    return Source(plain.NAME, file.path, (file,))

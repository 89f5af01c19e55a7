"""Layouts say which files make a checkpoint, and which part of them is the model, the optimizer, the step."""

from typing import Protocol

from ckptdiff.formats.checkpoint import Contents, Folder, Source
from ckptdiff.formats.files import Reader
from ckptdiff.formats.layouts import dcp, deepspeed, huggingface, plain, ranks


class Layout(Protocol):
    NAME: str

    def find(self, folder: Folder) -> list[Source]:
        """The checkpoints in a folder, from its listing alone."""

    def read(self, reader: Reader, source: Source) -> Contents: ...


_IN_ORDER: tuple[Layout, ...] = (deepspeed, dcp, huggingface, ranks, plain)
LAYOUTS = {layout.NAME: layout for layout in _IN_ORDER}


def find_sources(folder: Folder) -> list[Source]:
    """Each layout sees the files that those before it have left."""
    sources: list[Source] = []
    for layout in _IN_ORDER:
        if found := layout.find(folder):
            sources += found
            claimed = {file.name for source in found for file in source.files}
            folder = Folder(folder.path, {n: f for n, f in folder.files.items() if n not in claimed}, folder.folders)
    return sources

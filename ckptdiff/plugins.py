"""What a layout or a log reader in another package may use. `docs/plugins.md` shows how."""

from ckptdiff.errors import CheckpointError
from ckptdiff.formats.checkpoint import Contents, Facts, Folder, Source
from ckptdiff.formats.containers import load
from ckptdiff.formats.containers.arrays import array
from ckptdiff.formats.files import File, Reader
from ckptdiff.formats.tensors import Extent
from ckptdiff.logs.log import Log
from ckptdiff.logs.points import LogError

__all__ = [
    "CheckpointError",
    "Contents",
    "Extent",
    "Facts",
    "File",
    "Folder",
    "Log",
    "LogError",
    "Reader",
    "Source",
    "array",
    "load",
]

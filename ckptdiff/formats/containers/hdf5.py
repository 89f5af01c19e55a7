"""HDF5, through h5py. It gives the place of each dataset, whose bytes are then read like any others."""

from dataclasses import dataclass
from typing import Any

from ckptdiff.errors import require
from ckptdiff.formats import limits
from ckptdiff.formats.containers.arrays import array, name_of
from ckptdiff.formats.containers.cursor import damaged
from ckptdiff.formats.containers.torch_zip import Archive, Window
from ckptdiff.formats.files import Reader
from ckptdiff.formats.tensors import Extent, Tensor, Unreadable

MAGIC = b"\x89HDF\r\n\x1a\n"


@dataclass(frozen=True, slots=True)
class Datasets:
    tensors: dict[str, Tensor | Unreadable]  # by path
    names: dict[str, str]  # by path, of the groups that have such an attribute
    attributes: set[str]  # the names of the file's own


def load(reader: Reader, part: Archive) -> Datasets:
    """Only hard links are visited, and only data that lies in the file is read, so nothing leads to another file."""
    h5py, tensors, budget = require("h5py", "keras"), {}, limits.Budget()
    names = {}

    def visit(path: str, node: Any) -> None:
        budget.spend(limits.TREE_NODES // (2 * limits.TENSORS), len(path))
        if isinstance(node, h5py.Dataset):
            tensors[path] = _tensor(node, part)
        elif "name" in node.attrs:
            names[path] = str(node.attrs["name"])

    try:
        with h5py.File(Window(reader, part), "r") as file:
            file.visititems(visit)
            return Datasets(tensors, names, set(file.attrs))
    except (OSError, RuntimeError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise damaged(part.file) from error


def _tensor(dataset: Any, part: Archive) -> Tensor | Unreadable:
    offset, nbytes = dataset.id.get_offset(), dataset.id.get_storage_size()
    if dataset.shape is None or (dataset.size and (offset is None or dataset.external or dataset.is_virtual)):
        return Unreadable("it is compressed, chunked or in another file, and Keras writes none of those")
    if (offset or 0) + nbytes > part.size:
        raise ValueError("a dataset lies outside its file")
    # HDF5 has no bfloat16, so Keras names it beside opaque bytes.
    name = str(dataset.attrs.get("dtype")) if dataset.dtype.kind == "V" else name_of(dataset.dtype)
    return array(name, dataset.shape, Extent(part.file, part.start + (offset or 0)), nbytes)

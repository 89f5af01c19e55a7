"""Orbax: a folder of items. Each is a tree of arrays, or JSON such as a config or metrics."""

import posixpath
from typing import Any

from ckptdiff.errors import CheckpointError
from ckptdiff.formats import containers, limits
from ckptdiff.formats.array_trees import contents_of_arrays
from ckptdiff.formats.checkpoint import Contents, Folder, Source
from ckptdiff.formats.containers import zarr
from ckptdiff.formats.containers.arrays import ArrayTree
from ckptdiff.formats.files import File, Reader, is_remote, stat

NAME = "orbax"
ORDER = -2

OF_STEP, OF_TREE = "_CHECKPOINT_METADATA", "_METADATA"
JSON_FILES = ("metadata", "metrics", "data.json")


def find(folder: Folder) -> list[Source]:
    is_orbax = OF_STEP in folder.files or OF_TREE in folder.files or "manifest.ocdbt" in folder.files
    return [Source(NAME, folder.path, (*folder.files.values(), *folder.below()))] if is_orbax else []


def read(reader: Reader, source: Source) -> Contents:
    if is_remote(source.path):
        raise CheckpointError("unsupported_format", "Orbax is read only from a disk. Copy or mount the folder.")
    files = {posixpath.relpath(file.path, source.path): file for file in source.files}
    is_committed = OF_STEP not in files or containers.load_json(reader, files[OF_STEP]).get("commit_timestamp_nsecs")
    if ".orbax-checkpoint-tmp" in source.path or not is_committed:
        raise CheckpointError("unfinished", "Orbax has not committed it yet. The next scan will try again.")
    most_bytes = max(limits.FREE_BYTES, limits.REPEATS * source.nbytes)
    tree: dict[str, Any] = {}
    for path, file in sorted(files.items()):
        item, name = posixpath.split(path)
        if name == OF_TREE and "/" not in item:
            tree[item or "default"] = _arrays(reader, file, most_bytes)
        elif name in JSON_FILES and item and "/" not in item:
            described = containers.load_json(reader, file)
            tree |= (
                {item: described} if item in ("metrics", "config") else {"config": described | tree.get("config", {})}
            )
    if not any(posixpath.basename(path) == OF_TREE for path in files):
        raise CheckpointError(
            "unsupported_format", f"it has no {OF_TREE}, as before Orbax 0.5. Restore it and save it again."
        )
    if not isinstance(tree.get("step"), int) and "step" in tree.get("config", {}):
        tree["step"] = tree["config"].pop("step")
    return contents_of_arrays(reader, ArrayTree(NAME, tree))


def _arrays(reader: Reader, file: File, most_bytes: int) -> dict[str, Any]:
    described = containers.load_json(reader, file)
    paths = [
        [str(part["key"]) for part in leaf["key_metadata"]]
        for leaf in described["tree_metadata"].values()
        if not leaf["value_metadata"].get("skip_deserialize") and leaf["value_metadata"]["value_type"] != "string"
    ]
    if len(paths) > limits.TENSORS:
        raise limits.exceeded("the number of its tensors", limits.TENSORS)
    if max(map(len, paths), default=0) > limits.DEPTH:
        raise limits.exceeded("the depth of its nesting", limits.DEPTH)
    item = posixpath.dirname(file.path)
    is_ocdbt = described.get("use_ocdbt", stat(f"{item}/manifest.ocdbt") is not None)
    tensors = zarr.open_arrays(
        item, list(map(".".join, paths)), is_ocdbt, described.get("use_zarr3", False), most_bytes
    )
    tree: dict[str, Any] = {}
    for (*parents, last), tensor in zip(paths, tensors, strict=True):
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = tensor
    return tree

"""Containers turn the bytes of a file into a tree of plain values and lazy tensors."""

import json
from typing import Any

from ckptdiff.errors import CheckpointError
from ckptdiff.formats.checkpoint import Facts
from ckptdiff.formats.containers import safetensors, torch_legacy, torch_zip
from ckptdiff.formats.containers.pickles import mapping
from ckptdiff.formats.files import READ_ERROR, File, Reader

SAVE_AGAIN = "Save the weights with torch.save or as safetensors."
OTHER_FORMATS = {
    ".gguf": "GGUF",
    ".onnx": "ONNX",
    ".msgpack": "Flax msgpack",
    ".h5": "HDF5",
    ".keras": "Keras",
}


def unsupported(format_name: str) -> CheckpointError:
    return CheckpointError("unsupported_format", f"{format_name} is not supported. {SAVE_AGAIN}")


def load(reader: Reader, file: File) -> Any:
    """What was saved in a file. The first bytes decide the container, since extensions mean nothing."""
    head = reader.read(file, 0, min(file.size, 64))
    if head.startswith(b"PK\x03\x04") and not file.name.endswith(".keras"):
        return torch_zip.load(reader, file)
    if torch_legacy.recognises(head):
        return torch_legacy.load(reader, file)
    if head[8:9] == b"{":
        return safetensors.load(reader, file)
    raise _diagnosis(file, head)


def load_json(reader: Reader, file: File) -> dict[str, Any]:
    try:
        content = json.loads(reader.read(file))
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise CheckpointError(
            "corrupt",
            f"{file.name} is not valid JSON{where}. Correct it, unless it is still being written; "
            "the next scan will try again.",
        ) from error
    return content if isinstance(content, dict) else {}


def load_config(reader: Reader, file: File, facts: Facts) -> dict[Any, Any]:
    """A config that cannot be read is noted in `facts`, and does not cost the weights beside it their rows."""
    try:
        return load_json(reader, file) if file.name.endswith(".json") else mapping(load(reader, file))
    except CheckpointError as error:
        if error.cause in ("changed", READ_ERROR):
            raise
        facts.unread[file.path] = f"{error.detail} The weights were measured without this config."
        return {}


def _diagnosis(file: File, head: bytes) -> CheckpointError:
    if not head:
        return CheckpointError(
            "empty", f"{file.name} is empty. It may still be being written; the next scan will try again."
        )
    if head.startswith(b"version https://git-lfs"):
        return CheckpointError("lfs_pointer", f"{file.name} is a Git LFS pointer. Run `git lfs pull` to get the file.")
    if head.startswith(b"GGUF"):
        return unsupported("GGUF")
    for suffix, format_name in OTHER_FORMATS.items():
        if file.name.lower().endswith(suffix):
            return unsupported(format_name)
    if head.lstrip().startswith(b"<"):
        return CheckpointError("not_a_checkpoint", f"{file.name} is an HTML or XML page. Download it again.")
    return CheckpointError(
        "not_a_checkpoint",
        f"{file.name} is neither a torch.save file nor safetensors. Move it away, or save it again.",
    )

"""The container of torch before 1.6: five pickles, then each storage behind its element count."""

from typing import Any

from ckptdiff.errors import CheckpointError
from ckptdiff.formats import limits
from ckptdiff.formats.containers import pickles
from ckptdiff.formats.containers.torch_objects import (
    BUILDERS,
    ITEMSIZES,
    STORAGE_DTYPES,
    TypedStorage,
    checked_shape,
)
from ckptdiff.formats.files import File, Reader
from ckptdiff.formats.tensors import Extent

MAGIC = 0x1950A86A20F9469CFC6C


def recognises(head: bytes) -> bool:
    """Protocol 1 spells the magic number in decimal."""
    return MAGIC.to_bytes(10, "little") in head[:32] or head.startswith(b"L%d" % MAGIC)


def load(reader: Reader, file: File, start: int = 0) -> Any:
    # Nothing says how long the pickles are, so read more until they fit.
    size = 1 << (10 if start else 18)  # one that lies inside a plain pickle is of a single storage
    while True:
        try:
            return _parse(file, start, reader.read(file, start, min(size, file.size - start)))
        except pickles.CutShort:
            if size >= file.size - start:
                raise
            if size >= limits.HEADER_BYTES:
                raise limits.exceeded("the size of its pickle", limits.HEADER_BYTES) from None
            size = min(16 * size, limits.HEADER_BYTES)


def _parse(file: File, start: int, head: bytes) -> Any:
    extents: dict[str, tuple[Extent, TypedStorage]] = {}

    def persistent(saved: Any) -> Any:
        if saved[0] == "module":
            return saved[1]
        _, kind, key, _, count, view = saved
        if view is not None or type(key) is not str:
            raise ValueError("storage views went out of use with torch 0.4")
        if key not in extents:
            extent, dtype = Extent(file, -1), STORAGE_DTYPES[kind.name]
            extents[key] = extent, TypedStorage(extent, dtype, checked_shape([count])[0] * ITEMSIZES[dtype])
        return extents[key][1]

    values, at = [], 0
    for _ in range(5):
        value, at = pickles.load(head, BUILDERS, persistent, at)
        values.append(value)
    *_, saved, keys = values
    if not isinstance(keys, list) or not all(type(key) is str for key in keys) or sorted(keys) != sorted(extents):
        raise CheckpointError("corrupt", "its list of storages is damaged. Copy or save it again.")
    at += start
    for key in keys:
        extent, typed = extents[key]
        extent.start = at + 8
        at = extent.start + typed.nbytes
    if at > file.size:
        raise CheckpointError(
            "truncated",
            f"{file.name} ends after {file.size:,} of {at:,} bytes. "
            "It may still be being written; the next scan will try again.",
        )
    return saved

"""An array that Orbax saved, through tensorstore. Its chunks are compressed, and each is often a whole tensor."""

import itertools
import math
import posixpath
import threading
import weakref
from collections import deque
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptdiff.errors import CheckpointError, require
from ckptdiff.formats import limits
from ckptdiff.formats.containers.torch_objects import checked_shape
from ckptdiff.formats.dtypes import DTYPES
from ckptdiff.formats.files import Reader
from ckptdiff.formats.tensors import Tensor, Unreadable

IN_MEMORY_BYTES = 1 << 18
BANDS_KEPT = 2  # of each item: a group reads at most both moments, or a weight and its average


class _Band:
    """Unpacked rows, in a temporary file that lasts while a thread reads from it."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        if values.nbytes > IN_MEMORY_BYTES:
            self.file.rollover()  # now, and not after a second copy in memory
        self.file.write(values.reshape(-1).view(np.uint8).data)


@dataclass(slots=True, eq=False)
class Zarr(Tensor):
    """Each band of whole chunks is unpacked once, and not into memory, since many tensors are read side by side."""

    store: Any
    item: str
    rows: int  # in a band
    _bands: weakref.WeakValueDictionary[int, _Band] = field(default_factory=weakref.WeakValueDictionary)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def fill(self, reader: Reader, first: int, out: memoryview) -> None:
        band_size, itemsize = self.rows * math.prod(self.shape[1:]), self.dtype.itemsize
        while len(out):
            index, offset = divmod(first, band_size)
            count = min(len(out) // itemsize, band_size - offset)
            with self._lock:
                file = self._band(reader, index).file
                file.seek(offset * itemsize)
                file.readinto(out[: count * itemsize])
            first, out = first + count, out[count * itemsize :]

    def _band(self, reader: Reader, index: int) -> _Band:
        if (band := self._bands.get(index)) is None:
            taken = slice(index * self.rows, min((index + 1) * self.rows, self.shape[0])) if self.shape else ...
            try:
                values = np.ascontiguousarray(self.store[taken].read().result())
            except ValueError as error:
                raise _damaged(self.item) from error
            band = self._bands[index] = _Band(values)
            reader.bytes_read += values.nbytes
        held = reader.kept.setdefault(("bands", self.item), deque(maxlen=BANDS_KEPT))
        if band not in held:
            held.append(band)
        return band


def open_arrays(
    item: str, keys: list[str], is_ocdbt: bool, is_zarr3: bool, most_bytes: int
) -> list[Tensor | Unreadable]:
    """`item` is a local folder. tensorstore refuses a path with `..` in it, so none leads out of there."""
    tensorstore = require("tensorstore", "orbax")
    folder = {"driver": "file", "path": f"{item}/"}
    common = {"driver": "zarr3" if is_zarr3 else "zarr", "fill_missing_data_reads": False}
    context = tensorstore.Context({"cache_pool#nodes": {"total_bytes_limit": 1 << 22}})
    try:
        base = tensorstore.KvStore.open(
            {"driver": "ocdbt", "base": folder, "cache_pool": "cache_pool#nodes"} if is_ocdbt else folder,
            context=context,
        ).result()
        opening = [tensorstore.open(common, kvstore=base / f"{key}/", read=True, context=context) for key in keys]
        return [_tensor(future.result(), item, most_bytes) for future in opening]
    except ValueError as error:
        raise _damaged(item) from error


def _tensor(store: Any, item: str, most_bytes: int) -> Tensor | Unreadable:
    if (dtype := DTYPES.get(store.dtype.name)) is None:
        return Unreadable(f"its dtype, {store.dtype.name}, is not supported")
    shape, chunk = checked_shape(store.shape), store.chunk_layout.read_chunk.shape or ()
    if (claimed := max(math.prod(shape), math.prod(chunk)) * dtype.itemsize) > most_bytes:
        raise limits.exceeded(f"the {claimed:,} bytes that one of its arrays claims", most_bytes)
    return Zarr(dtype, shape, store, item, max(1, next(itertools.chain(chunk, [1]))))


def _damaged(item: str) -> CheckpointError:
    name = posixpath.basename(item)
    return CheckpointError("corrupt", f"a file in {name} is missing or damaged. Copy the whole folder again.")

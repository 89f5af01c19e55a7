"""Keep recently opened indexes, so that the units of a job parse each header once."""

import threading
from collections import OrderedDict

from ckptdiff.formats.checkpoint import Checkpoint, Naming, Source
from ckptdiff.formats.index import open_checkpoint

MOST_TENSORS = 600_000  # about 300 MB of index


class IndexCache:
    """A source holds its files' sizes and versions, so a replaced file is never served from here."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[Source, Naming], tuple[Checkpoint, int]] = OrderedDict()
        self._tensors = 0
        self._lock = threading.Lock()

    def open(self, source: Source, naming: Naming) -> Checkpoint:
        key = (source, naming)
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key][0]
        checkpoint = open_checkpoint(source, naming)
        size = 100 + sum(map(len, checkpoint.tensors.values()))
        with self._lock:
            self._tensors += 0 if key in self._kept else size
            self._kept[key] = checkpoint, size
            while self._tensors > MOST_TENSORS and len(self._kept) > 1:
                self._tensors -= self._kept.popitem(last=False)[1][1]
        return checkpoint

"""`--keep-reference`: each run's first and latest weights, so that drift stays exact under rotation."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from ckptdiff.errors import CheckpointError, CkptdiffError
from ckptdiff.formats import files
from ckptdiff.formats.checkpoint import Checkpoint, Naming, Source
from ckptdiff.formats.containers.safetensors import DTYPE_NAMES
from ckptdiff.formats.index import as_problem
from ckptdiff.formats.layouts import plain
from ckptdiff.measure.opening import IndexCache
from ckptdiff.records import BASE_PREFIX, CheckpointId, Known

MARKER = "ckptdiff-reference"
CODES = {name: code for code, name in DTYPE_NAMES.items()}


class References:
    def __init__(self, location: str, roots: Sequence[str]) -> None:
        self._folder = Path(location)
        if files.is_remote(location):
            raise CkptdiffError(f"--keep-reference {location}: it must be a local folder.")
        for root in (root for root in roots if not files.is_remote(root)):
            if self._folder.resolve().is_relative_to(Path(root).resolve()):
                raise CkptdiffError(
                    f"--keep-reference {location} lies among the checkpoints of {root}. Choose a folder outside."
                )
        if self._folder.is_dir() and not (self._folder / MARKER).exists() and any(self._folder.iterdir()):
            raise CkptdiffError(f"--keep-reference {location} holds other files. Choose a new or empty folder.")

    def stand_in(self, known: dict[CheckpointId, Known]) -> None:
        """Let the kept weights be the source of each checkpoint whose own files are gone."""
        for each, entry in known.items():
            if entry.source is None and (file := files.stat(str(self._path(entry)))):
                known[each] = replace(
                    entry, source=Source(plain.NAME, file.path, (file,)), naming=Naming(), is_borrowed=True
                )

    def refresh(
        self,
        known: Mapping[CheckpointId, Known],
        measured: Mapping[CheckpointId, str | None],
        cache: IndexCache,
    ) -> int:
        """Keep what is now first and latest, drop the rest, and give the bytes that are kept."""
        by_run: dict[str, list[Known]] = {}
        for each in sorted(measured.keys() & known.keys()):
            if not each.run.startswith(BASE_PREFIX):
                by_run.setdefault(each.run, []).append(known[each])
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / MARKER).touch()
            for entries in by_run.values():
                wanted = {self._path(entry): entry for entry in (entries[0], entries[-1])}
                for path, entry in wanted.items():
                    if not path.exists() and entry.source:
                        self._keep(entry, path, cache)
                if self._path(entries[-1]).exists():
                    for path in set(self._path(entries[0]).parent.glob("step*")) - wanted.keys():
                        path.unlink()
            return sum(path.stat().st_size for path in self._folder.glob("*/step*.safetensors"))
        except OSError as error:
            raise CkptdiffError(
                f"--keep-reference {self._folder}: {error.strerror}. The scan's rows are stored. "
                "Free space or grant access."
            ) from error

    def _path(self, entry: Known) -> Path:
        return self._folder / f"run-{quote(entry.id.run, safe='')}" / f"step{entry.id.step}-{entry.stamp}.safetensors"

    def _keep(self, entry: Known, path: Path, cache: IndexCache) -> None:
        assert entry.source is not None
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        try:
            _write_weights(cache.open(entry.source, entry.naming), partial)
            if all(files.stat(file.path) == file for file in entry.source.files):
                partial.replace(path)
        except CheckpointError:
            pass  # it was replaced meanwhile, and the next scan keeps its successor
        finally:
            partial.unlink(missing_ok=True)


def _write_weights(checkpoint: Checkpoint, path: Path) -> None:
    """The safetensors library wants every tensor in memory, so this streams the format itself."""
    weights = dict(sorted(checkpoint.weights.items(), key=lambda item: -item[1].dtype.itemsize))
    header, end, step = {}, 0, 1 << 20
    for name, tensor in weights.items():
        offsets = [end, end := end + tensor.numel * tensor.dtype.itemsize]
        header[name] = {"dtype": CODES[tensor.dtype.name], "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file, files.Reader() as reader:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in weights.values():
            for first in range(0, tensor.numel, step):
                with as_problem():
                    raw = tensor.raw(reader, first, min(step, tensor.numel - first))
                file.write(raw.data)
        file.flush()
        os.fsync(file.fileno())

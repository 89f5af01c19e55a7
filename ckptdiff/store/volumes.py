"""Where a store's files lie: a local folder, or a prefix in object storage.

A volume needs one primitive beyond plain files: replace the manifest only if it is still the one read.
"""

import fcntl
import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.files import filesystem, is_remote, is_remote_file

MANIFEST = "ckptdiff.json"
SPARE = "ckptdiff.spare"
SCRIPT = "views.sql"
DERIVED = "derived"


class Listed(NamedTuple):
    size: int
    written: float


class Volume(Protocol):
    location: str

    def read(self, name: str) -> bytes: ...

    def readable(self, name: str) -> Path | bytes:
        """For a reader that wants only a part of the file."""

    def write(self, name: str, data: bytes) -> None: ...

    def delete(self, name: str) -> None: ...

    def listing(self, folder: str) -> dict[str, Listed]:
        """The name of each entry, from the store's root."""

    def manifest(self) -> tuple[bytes, str] | None:
        """Its bytes, and a token for `swap_manifest`."""

    def writing(self) -> AbstractContextManager[object]:
        """Held from reading the manifest to replacing it."""

    def swap_manifest(self, data: bytes, token: str | None) -> bool:
        """False if another writer came first."""


class LocalVolume:
    def __init__(self, location: str) -> None:
        self.location, self._root = location, Path(location)

    def read(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def readable(self, name: str) -> Path | bytes:
        return self._root / name

    def write(self, name: str, data: bytes) -> None:
        # Never at the store's top, where no commit looks for what a killed writer left behind.
        partial = self._root / (posixpath.dirname(name) or "pending") / f".{uuid.uuid4().hex}.partial"
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._root / name)
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def listing(self, folder: str) -> dict[str, Listed]:
        found = {}
        for path in (self._root / folder).iterdir() if (self._root / folder).exists() else ():
            try:
                status = path.stat()
            except FileNotFoundError:
                continue
            found[posixpath.join(folder, path.name)] = Listed(status.st_size, status.st_mtime)
        return found

    def manifest(self) -> tuple[bytes, str] | None:
        try:
            return self.read(MANIFEST), ""
        except FileNotFoundError:
            return None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The operating system releases the lock of a process that is killed."""
        self._root.mkdir(parents=True, exist_ok=True)
        with (self._root / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def swap_manifest(self, data: bytes, token: str | None) -> bool:
        with suppress(FileNotFoundError):
            self._sync("data")  # after a power cut, the manifest must not name files that the folder lost
        self.write(MANIFEST, data)
        self._sync(".")
        return True

    def _sync(self, folder: str) -> None:
        descriptor = os.open(self._root / folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class S3Volume:
    def __init__(self, location: str) -> None:
        self.location, self._remote = location, filesystem(location)

    def read(self, name: str) -> bytes:
        return bytes(self._remote.cat_file(f"{self.location}/{name}"))

    def readable(self, name: str) -> Path | bytes:
        return self.read(name)

    def write(self, name: str, data: bytes) -> None:
        self._remote.pipe_file(f"{self.location}/{name}", data)

    def delete(self, name: str) -> None:
        self._remote.rm_file(f"{self.location}/{name}")

    def listing(self, folder: str) -> dict[str, Listed]:
        self._remote.invalidate_cache()
        prefix = self.location.partition("://")[2] + "/"
        found = self._remote.find(f"{self.location}/{folder}".rstrip("/"), detail=True)
        return {
            key.removeprefix(prefix): Listed(info["size"], info["LastModified"].timestamp())
            for key, info in found.items()
            if is_remote_file(info)
        }

    def manifest(self) -> tuple[bytes, str] | None:
        # The tag first: if the manifest changes in between, the swap fails, which is safe.
        try:
            tag = self._remote.info(f"{self.location}/{MANIFEST}", refresh=True)["ETag"]
            return self.read(MANIFEST), tag
        except FileNotFoundError:
            return None

    def writing(self) -> AbstractContextManager[object]:
        return nullcontext()

    def swap_manifest(self, data: bytes, token: str | None) -> bool:
        condition = {"IfMatch": token} if token else {"IfNoneMatch": "*"}
        try:
            self._remote.pipe_file(f"{self.location}/{MANIFEST}", data, **condition)
        except OSError as error:
            answer = getattr(error.__cause__, "response", {}).get("ResponseMetadata", {}).get("HTTPStatusCode")
            if answer not in (409, 412) and not isinstance(error, FileExistsError):
                raise
            return False
        return True


def volume_at(location: str) -> Volume:
    if location != location.encode(errors="replace").decode():  # DuckDB takes a path only as text
        raise CkptdiffError(f"--store {location!a} has characters that are no text. Choose another name.")
    if not is_remote(location):
        return LocalVolume(location)
    if not location.startswith("s3://"):
        raise CkptdiffError(f"{location} cannot hold a store, which needs a conditional write. Use a folder or s3://.")
    return S3Volume(location)

"""The small file that says which parquet files are the store. Replacing it is what commits."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.files import absolute, remote_errors
from ckptdiff.store.volumes import MANIFEST, Volume, volume_at

FORMAT = 1
DATA_FILE = re.compile(r"data/[\w-]+\.parquet")


@dataclass(slots=True)
class Manifest:
    format: int = FORMAT
    tables: dict[str, list[str]] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)  # in each file
    retired: dict[str, float] = field(default_factory=dict)  # files that a reader may still use, and since when
    commits: list[str] = field(default_factory=list)  # the latest few

    def encoded(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()


def store_volume(location: str | os.PathLike[str] | None) -> Volume:
    return volume_at(absolute(location or os.environ.get("CKPTDIFF_STORE") or "ckptdiff-store"))


@contextmanager
def explained(volume: Volume, action: str) -> Iterator[None]:
    try:
        with remote_errors(volume.location):
            yield
    except OSError as error:
        way_out = "Free some space, grant access, or choose another --store." if action == "write" else "Check --store."
        raise CkptdiffError(
            f"cannot {action} the store at {volume.location}: {error.strerror or error}. "
            f"What it held is intact. {way_out}"
        ) from error


def read_manifest(volume: Volume) -> tuple[Manifest, str | None]:
    """An empty manifest and no token where there is no store yet."""
    with explained(volume, "read"):
        found = volume.manifest()
    if found is None:
        return Manifest(), None
    try:
        saved = json.loads(found[0])
        if saved["format"] > FORMAT:
            raise CkptdiffError(
                f"the store at {volume.location} has format {saved['format']}, and this ckptdiff reads up to "
                f"format {FORMAT}. It was not touched. Upgrade ckptdiff."
            )
        manifest = Manifest(**saved)
        names = [*manifest.retired, *(name for files in manifest.tables.values() for name in files)]
        if not all(map(DATA_FILE.fullmatch, names)):
            raise ValueError("a file outside the store")
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise CkptdiffError(
            f"{volume.location}/{MANIFEST} is damaged. Restore it from a backup, or scan into a new --store."
        ) from error
    return manifest, found[1]


def existing_manifest(volume: Volume) -> Manifest:
    manifest, token = read_manifest(volume)
    if token is None:
        raise CkptdiffError(
            f"there is no store at {volume.location}. Make one with `ckptdiff scan FOLDER`, or name one with --store."
        )
    return manifest

"""Change a store atomically: write new parquet files, then switch the manifest to them."""

import io
import random
import re
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress

import polars as pl

from ckptdiff.errors import CkptdiffError
from ckptdiff.store import views
from ckptdiff.store.manifest import Manifest, explained, read_manifest
from ckptdiff.store.schema import SCHEMAS, conformed, frame
from ckptdiff.store.volumes import MANIFEST, Volume

# 5,000 small files took 40 times as long to query as the same rows in five.
MOST_SMALL_FILES = 8
FULL_FILE_ROWS = {"sketches": 1_000}
FULL_FILE_ROWS_DEFAULT = 400_000
ROW_GROUP = 16_384  # small, so that a query on one tensor skips most of a file
GRACE_SECONDS = 3600  # for which a reader may go on using the manifest that it read
ABANDONED_SECONDS = 7 * 24 * 3600
TRIES = 30
OWN_FILE = re.compile(r"\w+/(\w+-|\.)?[0-9a-f]{32}\.(parquet|zip|partial)")
OWN_NAMES = ("data", "pending", views.SCRIPT, MANIFEST, "lost+found")


class Snapshot:
    """The store as one manifest has it."""

    def __init__(self, volume: Volume, manifest: Manifest) -> None:
        self.volume, self.manifest = volume, manifest
        self._tables: dict[str, pl.DataFrame] = {}

    @classmethod
    def of(cls, volume: Volume) -> "Snapshot":
        return cls(volume, read_manifest(volume)[0])

    def read(self, table: str) -> pl.DataFrame:
        if table not in self._tables:
            parts = [self._load(name) for name in self._filled(table)]
            self._tables[table] = pl.concat(parts) if parts else frame(table)
        return self._tables[table]

    def _filled(self, table: str) -> list[str]:
        return [name for name in self.manifest.tables.get(table, ()) if self.manifest.rows[name]]

    def _load(self, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        with explained(self.volume, "read"):
            data = self.volume.read(name)
        try:
            return pl.read_parquet(data, columns=columns)
        except pl.exceptions.PolarsError as error:
            raise CkptdiffError(
                f"{self.volume.location}/{name} is damaged. Restore it from a backup, or scan into a new --store."
            ) from error


class Transaction(Snapshot):
    def __init__(self, volume: Volume, manifest: Manifest) -> None:
        super().__init__(volume, manifest)
        self.written: list[str] = []
        self.changed = False

    def replace(self, table: str, rows: pl.DataFrame) -> None:
        rows = conformed(table, rows)
        if not rows.equals(self.read(table)):
            self._retire(table, self._filled(table))
            self.append(table, rows)
            self._tables[table] = rows

    def upsert(self, table: str, rows: pl.DataFrame, key: Sequence[str]) -> None:
        """For a small table: these rows instead of those with their keys."""
        rows = conformed(table, rows)
        kept = self.read(table).join(rows, on=list(key), how="anti", maintain_order="left")
        self.replace(table, pl.concat([kept, rows]).sort(key, maintain_order=True))

    def append(self, table: str, rows: pl.DataFrame) -> None:
        if len(rows):
            self._write(table, conformed(table, rows))
            self._compact(table)

    def delete(self, table: str, *keys: pl.DataFrame) -> None:
        """Remove the rows that agree with any row of `keys` in all of its columns."""
        keys = tuple(key for key in keys if len(key))
        columns = sorted({column for key in keys for column in key.columns})
        for name in self._filled(table) if keys else ():
            if len(_without(self._load(name, columns), keys)) < self.manifest.rows[name]:
                kept = _without(self._load(name), keys)
                self._retire(table, [name])
                if len(kept):
                    self._write(table, kept)

    def fill_empty_tables(self) -> None:
        """DuckDB cannot read a list of no files, so a table with no rows has one file with no rows."""
        for table in SCHEMAS:
            names = self.manifest.tables.get(table, [])
            if not names:
                self._write(table, frame(table))
            elif self._filled(table):
                self._retire(table, [name for name in names if not self.manifest.rows[name]])

    def _compact(self, table: str) -> None:
        full = FULL_FILE_ROWS.get(table, FULL_FILE_ROWS_DEFAULT)
        small = [name for name in self._filled(table) if self.manifest.rows[name] < full]
        if len(small) > MOST_SMALL_FILES:
            # The smaller ones only, so that a row is rewritten a few times and not at every compaction.
            chosen = sorted(small, key=self.manifest.rows.__getitem__)[: len(small) * 2 // 3]
            rows = pl.concat(self._load(name) for name in small if name in chosen)
            self._retire(table, chosen)
            self._write(table, rows.sort("name", maintain_order=True) if "name" in rows.columns else rows)

    def _write(self, table: str, rows: pl.DataFrame) -> None:
        name, data = f"data/{table}-{uuid.uuid4().hex}.parquet", io.BytesIO()
        noise = table == "sketches"  # which does not compress
        rows.write_parquet(
            data, compression="uncompressed" if noise else "lz4", row_group_size=128 if noise else ROW_GROUP
        )
        self.written.append(name)
        self.volume.write(name, data.getvalue())
        self.manifest.tables.setdefault(table, []).append(name)
        self.manifest.rows[name] = len(rows)
        self._tables.pop(table, None)
        self.changed = True

    def _retire(self, table: str, names: list[str]) -> None:
        for name in names:
            self.manifest.tables[table].remove(name)
            del self.manifest.rows[name]
            self.manifest.retired[name] = 0.0 if name in self.written else time.time()
            self._tables.pop(table, None)
            self.changed = True


def _without(rows: pl.DataFrame, keys: Sequence[pl.DataFrame]) -> pl.DataFrame:
    for key in keys:
        rows = rows.join(key, on=key.columns, how="anti", maintain_order="left")
    return rows


def commit(volume: Volume, change: Callable[[Transaction], object], grace: float = GRACE_SECONDS) -> None:
    """Apply `change` to the store as it is now. It is called again if another writer came first."""
    read_manifest(volume)  # a newer format is refused before even a lock file is made
    mine = uuid.uuid4().hex
    for attempt in range(TRIES):
        with explained(volume, "write"), volume.writing():
            manifest, token = read_manifest(volume)
            if mine in manifest.commits:  # the swap went through, and only its answer was lost
                return
            transaction = Transaction(volume, manifest)
            try:
                change(transaction)
                transaction.fill_empty_tables()
                if transaction.changed and _script_is_stale(volume):
                    volume.write(views.SCRIPT, views.shell_script().encode())
            except BaseException:
                _discard(volume, transaction.written)
                raise
            if not transaction.changed:
                return
            expired = [name for name, since in manifest.retired.items() if time.time() - since >= grace]
            manifest.retired = {name: since for name, since in manifest.retired.items() if name not in expired}
            manifest.commits = [*manifest.commits[-15:], mine]
            if volume.swap_manifest(manifest.encoded(), token):
                _discard(volume, expired)
                _sweep(volume, manifest)
                return
        time.sleep(random.SystemRandom().uniform(0, 0.05 * (attempt + 1)))
    raise CkptdiffError(f"other writers kept changing the store at {volume.location}. Run the command again.")


def _script_is_stale(volume: Volume) -> bool:
    try:
        return volume.read(views.SCRIPT) != views.shell_script().encode()
    except FileNotFoundError:
        return True


def _discard(volume: Volume, names: Sequence[str]) -> None:
    for name in names:
        with suppress(OSError):
            volume.delete(name)


def _sweep(volume: Volume, manifest: Manifest) -> None:
    """Remove what killed writers left behind, once no writer can still be about to commit it."""
    for folder, age in (("data", GRACE_SECONDS), ("pending", ABANDONED_SECONDS)):
        listed = volume.listing(folder).items()
        old = (name for name, written in listed if time.time() - written > age and OWN_FILE.fullmatch(name))
        _discard(volume, [name for name in old if name not in manifest.rows and name not in manifest.retired])


def check_is_a_store_or_empty(volume: Volume) -> None:
    if read_manifest(volume)[1] is None:
        with explained(volume, "read"):
            names = [name for folder in ("", "data", "pending") for name in volume.listing(folder)]
        if foreign := [n for n in names if not (n in OWN_NAMES or n.startswith(".") or OWN_FILE.fullmatch(n))]:
            raise CkptdiffError(
                f"{volume.location} is no store, and holds other files, such as {foreign[0]}. "
                "Give --store a new or empty folder."
            )

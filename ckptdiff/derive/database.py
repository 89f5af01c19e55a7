"""A DuckDB connection to one commit of a store. It gets each table and view when a query first needs it."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from ckptdiff.derive.keys import key_of
from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.files import filesystem, is_remote
from ckptdiff.records import BASE_PREFIX, is_base_run
from ckptdiff.spelling import nearest
from ckptdiff.store.account import accounted
from ckptdiff.store.cache import Cache, Entry, digest_of
from ckptdiff.store.manifest import Manifest
from ckptdiff.store.script import variables
from ckptdiff.store.tables import TABLES
from ckptdiff.store.volumes import Volume
from ckptdiff.views.definitions import Definition, definitions, mentioned_in, public

UNKNOWN_NAME = re.compile(
    r"(?:with name|Referenced column|column named) \"?([^\s\"]+)\"?(?: does not exist| not found)?"
)
FEW_ROWS = 100_000
SIDE_BY_SIDE = 4  # some wait for others, so more than two keep two cores busy
# Its rows are named by their content, and are only ever added to. So they change nothing for a run that is as it was.
OF_NO_RUN = "architectures"
# A missing extension must be an error, not a download.
SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False}
LOAD = "create table {} as from read_parquet(?, can_have_nan = true, hive_partitioning = false)"


class Database:
    """Most of a small table's time is DuckDB's binding, which one core does. So several are derived side by side."""

    def __init__(
        self, volume: Volume, manifest: Manifest, thresholds: Mapping[str, float], cache: Cache, stack: ExitStack
    ) -> None:
        self._volume, self._manifest, self._thresholds, self._cache = volume, manifest, thresholds, cache
        self._created: dict[str, Future[None] | None] = {}
        self._excerpts: dict[str, Future[None]] = {}
        # On a small store, a second thread in one statement costs more than it saves.
        threads = {"threads": 1} if sum(manifest.rows.values()) < FEW_ROWS else {}
        self.connection = stack.enter_context(duckdb.connect(config=SETTINGS | threads))
        files = {table: [f"{volume.location}/{name}" for name in names] for table, names in manifest.tables.items()}
        if manifest.format == 1:
            files["checkpoints"] = [_with_right_digests(volume, manifest, stack.enter_context(TemporaryDirectory()))]
        self._files = {table: list(map(_no_glob, paths)) for table, paths in files.items()}
        if is_remote(volume.location):
            self.connection.register_filesystem(filesystem(volume.location))
        self._set_up(self.connection)
        self._thread, self._pool = threading.local(), ThreadPoolExecutor(SIDE_BY_SIDE)
        stack.callback(self._pool.shutdown, cancel_futures=True)

    def start(self, query: str) -> list[Future[None] | None]:
        return list(map(self._create, mentioned_in(query)))

    def relation(self, query: str, params: Any = None) -> Any:
        _wait_for(needed := self.start(query))
        if len(needed) == len(definitions()):  # the catalog has a view's columns once it has been bound
            for view in (view for view in public() if not view.is_macro):
                self.connection.execute(f"describe {view.name}")
        return self.connection.sql(query, params=params)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            message = str(error).split("\n\nLINE")[0].split("\nDid you mean")[0].strip()
            if f"{self._volume.location}/data/" in message:
                accounted(self._volume)
                raise CkptdiffError(f"{message}\n`ckptdiff verify` checks the store's files.") from error
            unknown = UNKNOWN_NAME.search(message)
            if unknown and isinstance(error, duckdb.CatalogException):
                message += f" The nearest views: {', '.join(nearest(unknown[1], [each.name for each in public()]))}."
            way_out = "`ckptdiff sql` with no query lists the views and their columns."
            raise CkptdiffError(f"{message}\n{way_out}") from error

    def _set_up(self, connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
        files = [list(self._files), list(self._files.values())]
        connection.execute("set variable files = map(?::varchar[], ?::varchar[][])", files)
        connection.execute(f"{variables()}set parquet_metadata_cache = true")
        with suppress(duckdb.InvalidInputException):  # a notebook without ipywidgets has no bar, and refuses this
            connection.execute("set enable_progress_bar = false")
        for name, value in self._thresholds.items():
            connection.execute(f"set variable {name} = ?", [float(value)])
        return connection

    def _start(self, needed: Iterable[Future[None] | None], work: Callable[[Any], object]) -> Future[None]:
        """What it needs was started before it, so no thread waits for work that no thread has."""

        def run(earlier: list[Future[None] | None]) -> None:
            if not hasattr(self._thread, "cursor"):
                self._thread.cursor = self._set_up(self.connection.cursor())
            _wait_for(earlier)
            work(self._thread.cursor)

        return self._pool.submit(run, list(needed))

    def _create(self, name: str) -> Future[None] | None:
        if name not in self._created:
            if (definition := definitions()[name]).is_table:
                self._created[name] = self._load_or_derive(definition)
            elif any(needed := list(map(self._create, definition.uses))):
                self._created[name] = self._start(needed, lambda cursor: cursor.execute(definition.statement))
            else:
                self.connection.execute(definition.statement)
                self._created[name] = None
        return self._created[name]

    def _load_or_derive(self, table: Definition) -> Future[None] | None:
        key = key_of(table.body, table.uses, self._manifest, self._thresholds, duckdb.__version__)
        slot = f"{table.name}-{key.slot}"
        if (kept := self._cache.entry(slot)) and kept.inputs == key.inputs and self._load(table, kept):
            return None
        runs = self._changed_since(kept, key.tables) if kept and table.is_by_run else None
        runs = runs if kept and runs is not None and self._load(table, kept) else None
        needed = [*map(self._create, table.uses), *(self._excerpt(each, runs) for each in key.tables if runs)]

        def derive(cursor: Any) -> None:
            if runs is None:
                cursor.execute(f"create table {table.name} as\n{table.body}")
            elif runs:
                _refresh(cursor, table, runs)
            with suppress(OSError, duckdb.IOException), self._cache.writing(slot, key.inputs) as path:
                cursor.execute(f"copy {table.name} to ? (format parquet, use_tmp_file false)", [str(path)])

        return self._start(needed, derive)

    def _excerpt(self, source: str, runs: list[str]) -> Future[None]:
        """A copy of these runs' rows, so that all the tables that are brought up to date read a stored one once."""
        if (name := _prefix(runs) + source) not in self._excerpts:
            is_ours = f"run {_among(runs)} or starts_with(run, '{BASE_PREFIX}')"
            if "run_b" in TABLES[source].columns:
                is_ours = f"run_b {_among(runs)} and kind in ('previous', 'initial', 'base')"
            elif source == OF_NO_RUN:
                is_ours = f"architecture in (select architecture from by_folder('checkpoints') where {is_ours})"
            statement = f"create table {name} as from by_folder('{source}') where {is_ours}"
            self._excerpts[name] = self._start([self._create("by_folder")], lambda on: on.execute(statement, runs))
        return self._excerpts[name]

    def _load(self, table: Definition, entry: Entry) -> bool:
        with suppress(OSError, duckdb.IOException):
            self.connection.execute(LOAD.format(table.name), [_no_glob(str(self._cache.checked(entry)))])
            return True
        return False

    def _changed_since(self, kept: Entry, tables: list[str]) -> list[str] | None:
        """The runs whose rows must be derived again. None if that is all of them, or as good as all."""
        runs = self._manifest.changed_since(kept.commit)
        are_by_run = all(table == OF_NO_RUN or {"run", "run_b"} & TABLES[table].columns.keys() for table in tables)
        if runs is None or not are_by_run or any(map(is_base_run, runs)):
            return None
        # The folders of a resumed training are one run, and a branch is judged from its parent's checkpoint on.
        while linked := {run for link in self._links if link & runs for run in link} - runs:
            runs |= linked
        return sorted(runs) if 2 * len(runs) <= len(self._manifest.revisions) else None

    @cached_property
    def _links(self) -> list[set[str]]:
        query = "select run, since_run from by_folder('resumes')"
        return list(map(set, self.relation(query).fetchall())) if "resumes" in self._manifest.tables else []


def _refresh(cursor: Any, table: Definition, runs: list[str]) -> None:
    cursor.execute(f"delete from {table.name} where run {_among(runs)}", runs)
    cursor.execute(f"set variable excerpt = '{_prefix(runs)}'")
    try:
        cursor.execute(f"insert into {table.name} from (\n{table.body}\n) where run {_among(runs)}", runs)
    finally:
        cursor.execute("reset variable excerpt")


def _prefix(runs: list[str]) -> str:
    return f"excerpt_{digest_of(runs)}_"


def _among(runs: list[str]) -> str:
    return f"in ({', '.join('?' * len(runs))})"


def _wait_for(futures: list[Future[None] | None]) -> None:
    for future in filter(None, futures):
        future.result()


def _no_glob(path: str) -> str:
    """DuckDB takes every path as a glob."""
    return re.sub(r"[*?\[]", r"[\g<0>]", path)


def _with_right_digests(volume: Volume, manifest: Manifest, folder: str) -> str:
    """A store of format 1 may be read-only, so until a write migrates it, each reader corrects a copy."""
    from ckptdiff.store.migrate import with_right_digests
    from ckptdiff.store.transaction import Snapshot

    with_right_digests(Snapshot(volume, manifest)).write_parquet(path := f"{folder}/checkpoints.parquet")
    return path

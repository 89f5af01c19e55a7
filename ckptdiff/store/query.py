"""Ask a store questions in SQL."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import duckdb

from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.files import filesystem, is_remote
from ckptdiff.names import nearest
from ckptdiff.store import views
from ckptdiff.store.manifest import existing_manifest, store_volume

if TYPE_CHECKING:
    import polars as pl

Parameters = Sequence[Any] | Mapping[str, Any] | None
Row = dict[str, Any]

UNKNOWN_NAME = re.compile(
    r"(?:with name|Referenced column|column named) \"?([^\s\"]+)\"?(?: does not exist| not found)?"
)
# These have a row for each checkpoint at most. As tables, they spare each view above them their binding.
SMALL_VIEWS = ("checkpoints", "runs", "counted", "finite_checkpoints")
# A missing extension must be an error, not a download.
SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False}


class Session:
    """Queries that all see one commit, and share the views that they have created."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._created: set[str] = set()
        self._kept = set(SMALL_VIEWS)

    def keep(self, *names: str) -> None:
        """Compute each of these views once, when it is first needed, for the queries that follow."""
        self._kept |= set(names)

    def relation(self, query: str, params: Parameters = None) -> Any:
        for definition in views.in_order(views.mentioned_in(query)):
            if definition.name not in self._created:
                statement = definition.statement
                if definition.name in self._kept:
                    statement = statement.replace("create view", "create table", 1)
                self._connection.execute(statement)
                self._created.add(definition.name)
        return self._connection.sql(query, params=params)

    def table(self, query: str, params: Parameters = None) -> tuple[list[str], list[tuple[Any, ...]]]:
        with _explained():
            relation = self.relation(query, params)
            return (relation.columns, relation.fetchall()) if relation is not None else ([], [])

    def rows(self, query: str, params: Parameters = None) -> list[Row]:
        columns, rows = self.table(query, params)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def frame(self, query: str, params: Parameters = None) -> "pl.DataFrame":
        import polars as pl

        with _explained():
            relation = self.relation(query, params)
            return pl.DataFrame(relation) if relation is not None else pl.DataFrame()

    def set_thresholds(self, thresholds: Mapping[str, float]) -> None:
        known = re.findall(r"getvariable\('(\w+)'\)", views.definitions()["thresholds"].text) if thresholds else []
        for name, value in thresholds.items():
            if name not in known:
                raise CkptdiffError(f"there is no threshold {name}. The thresholds are: {', '.join(known)}.")
            self._connection.execute(f"set variable {name} = ?", [float(value)])


class Store:
    """A store of results. Each query sees the latest commit, and takes no lock."""

    def __init__(self, location: str | os.PathLike[str] | None, thresholds: Mapping[str, float] | None = None) -> None:
        self._volume, self._thresholds = store_volume(location), dict(thresholds or {})
        existing_manifest(self._volume)

    def __repr__(self) -> str:
        return f"Store({self._volume.location!r})"

    def sql(self, query: str, params: Parameters = None) -> "pl.DataFrame":
        """The result of a query. `params` fill its `?` or `$name` places."""
        with session(self._volume.location, self._thresholds) as opened:
            return opened.frame(query, params)


def open_store(store: str | os.PathLike[str] | None = None, *, thresholds: Mapping[str, float] | None = None) -> Store:
    """Open a store: by default `$CKPTDIFF_STORE`, or else `./ckptdiff-store`.

    `thresholds` override those of the findings, by the names of the `thresholds` view.
    """
    return Store(store, thresholds)


@contextmanager
def session(
    location: str | os.PathLike[str] | None, thresholds: Mapping[str, float] | None = None
) -> Iterator[Session]:
    volume = store_volume(location)
    tables = existing_manifest(volume).tables
    with duckdb.connect(config=SETTINGS) as connection:
        if is_remote(volume.location):
            connection.register_filesystem(filesystem(volume.location))
        # DuckDB takes every path as a glob.
        folder = re.sub(r"[*?\[]", r"[\g<0>]", volume.location)
        paths = [[f"{folder}/{name}" for name in names] for names in tables.values()]
        connection.execute("set variable files = map(?, ?)", [list(tables), paths])
        connection.execute("set enable_progress_bar = false; set parquet_metadata_cache = true")
        opened = Session(connection)
        opened.set_thresholds(thresholds or {})
        yield opened


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        message = str(error).split("\n\nLINE")[0].split("\nDid you mean")[0].strip()
        unknown = UNKNOWN_NAME.search(message)
        if unknown and isinstance(error, duckdb.CatalogException):
            public = [name for name, definition in views.definitions().items() if definition.is_public]
            message += f" The nearest views: {', '.join(nearest(unknown[1], public))}."
        raise CkptdiffError(f"{message}\n`ckptdiff sql` with no query lists the views and their columns.") from error

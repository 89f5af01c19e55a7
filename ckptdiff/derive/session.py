"""Queries that all see one commit of a store."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from ckptdiff.derive.keys import Key, key_of, tables_read_by
from ckptdiff.derive.user_frames import readable
from ckptdiff.errors import CkptdiffError
from ckptdiff.store.account import damaged, faults_in
from ckptdiff.store.cache import Cache, Entry
from ckptdiff.store.manifest import existing_manifest, explained, store_volume
from ckptdiff.store.volumes import Volume
from ckptdiff.views.definitions import definitions, mentioned_in, threshold_names

if TYPE_CHECKING:
    import polars as pl

    from ckptdiff.derive.database import Database

Parameters = Sequence[Any] | Mapping[str, Any] | None
Row = dict[str, Any]
Record = TypeVar("Record")
MOST_KEPT_ROWS = 100_000  # beyond that, DuckDB gives them sooner than JSON does


class Session:
    """`table`, `frame` and `relation` take any query, and run it each time. The others are for ckptdiff's own, whose
    results are kept as a table is. So a question that is asked again does not even start DuckDB."""

    def __init__(self, volume: Volume, thresholds: Mapping[str, float], stack: ExitStack) -> None:
        self._volume, self._thresholds, self._stack = volume, thresholds, stack
        self._manifest = existing_manifest(volume)
        with explained(volume, "read"):
            self._faults = faults_in(self._manifest, volume.listing("data"))
        self._cache = Cache(volume, self._manifest)

    def start(self, *queries: str) -> None:
        """Begin to derive what these queries will need, so that no core waits between them."""
        for query in queries:
            if self._lookup(query, None)[1] is None:
                with self._database.explained():
                    self._database.start(query)

    def rows(self, query: str, params: Parameters = None) -> list[Row]:
        columns, rows = self._kept(query, params)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def records(self, kind: Callable[..., Record], query: str, params: Parameters = None) -> list[Record]:
        return [kind(**row) for row in self.rows(query, params)]

    def grouped(self, column: str, query: str, params: Parameters = None) -> defaultdict[Any, list[Row]]:
        groups = defaultdict(list)
        for row in self.rows(query, params):
            groups[row[column]].append(row)
        return groups

    def tuples(self, query: str, params: Parameters = None) -> list[tuple[Any, ...]]:
        return list(map(tuple, self._kept(query, params)[1]))

    def table(
        self, query: str, params: Parameters = None, most: int | None = None
    ) -> tuple[list[str], list[tuple[Any, ...]]]:
        with self.relation(query, params) as relation:
            if relation is None:
                return [], []
            return relation.columns, (relation if most is None else relation.limit(most)).fetchall()

    def frame(self, query: str, params: Parameters = None) -> "pl.DataFrame":
        import polars as pl

        with self.relation(query, params) as relation:
            return pl.DataFrame(relation) if relation is not None else pl.DataFrame()

    @contextmanager
    def relation(self, query: str, params: Parameters = None) -> Iterator[Any]:
        self._check_files(tables_read_by(query, mentioned_in(query)))
        for name in set(re.findall(r"\bset\s+variable\s+(\w+)", query.lower())).intersection(threshold_names()):
            raise CkptdiffError(f"a query cannot change {name}. Use --set {name}=VALUE, or thresholds= in Python.")
        with self._database.explained():
            yield self._database.relation(query, params)

    def register(self, name: str, frame: Any) -> None:
        with self._database.explained():
            self._database.connection.register(name, readable(frame))

    def why_empty(self, query: str) -> Iterator[str]:
        """For each view that a query reads, and that has no row at all."""
        for name in dict.fromkeys(re.findall(r"\b(?:from|join)\s+(\w+)", query.lower())):
            needs = definitions()[name].needs if name in definitions() else None
            if needs and not self.rows(f"select true from {name} limit 1"):
                yield f"{name} is empty {needs}"

    @cached_property
    def _database(self) -> "Database":
        from ckptdiff.derive.database import Database

        self._stack.callback(self._cache.sweep)
        return Database(self._volume, self._manifest, self._thresholds, self._cache, self._stack)

    def _lookup(self, query: str, params: Parameters) -> tuple[Key, Entry | None]:
        """A query's key, and its kept result if that is up to date."""
        key = key_of(query, mentioned_in(query), self._manifest, self._thresholds, params)
        self._check_files(key.tables)
        entry = self._cache.entry(key.slot)
        return key, entry if entry and entry.inputs == key.inputs else None

    def _kept(self, query: str, params: Parameters) -> Any:
        key, entry = self._lookup(query, params)
        if entry:
            with suppress(OSError):
                return json.loads(self._cache.checked(entry).read_bytes())
        columns, rows = self.table(query, params)
        if len(rows) <= MOST_KEPT_ROWS:
            with suppress(OSError), self._cache.writing(key.slot, key.inputs) as path:
                path.write_text(json.dumps([columns, rows]))
        return columns, rows

    def _check_files(self, tables: Iterable[str]) -> None:
        """An answer from the cache must not hide that the store has lost a file."""
        for name in (name for table in tables for name in self._manifest.tables.get(table, ())):
            if name in self._faults:
                raise damaged(self._volume, name, self._faults[name])


def check_thresholds(names: Iterable[str]) -> None:
    for name in names:
        if name not in threshold_names():
            raise CkptdiffError(f"there is no threshold {name}. The thresholds are: {', '.join(threshold_names())}.")


@contextmanager
def session(
    location: str | os.PathLike[str] | None, thresholds: Mapping[str, float] | None = None
) -> Iterator[Session]:
    check_thresholds(thresholds or {})
    with ExitStack() as stack:
        yield Session(store_volume(location), thresholds or {}, stack)

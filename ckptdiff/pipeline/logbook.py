"""The last stage of a scan: what is new in each run's logs, and in `--metrics`."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from ckptdiff.discover.places import printable
from ckptdiff.errors import CkptdiffError
from ckptdiff.logs.points import Points
from ckptdiff.logs.readers import GIVEN, reader_of
from ckptdiff.logs.reading import Cursor, Reading, read_on, version_of
from ckptdiff.options import Location
from ckptdiff.pipeline.beside import Beside
from ckptdiff.pipeline.collect import Tally
from ckptdiff.pipeline.labels import run_named
from ckptdiff.records import UNREAD_LOG, Problem
from ckptdiff.spelling import nearest
from ckptdiff.store.logged import put_cursors, put_points, read_cursors
from ckptdiff.store.publish import OutdatedError, Publisher
from ckptdiff.store.transaction import Transaction

log = logging.getLogger(__name__)

POINTS_IN_A_COMMIT = 1_000_000
Cursors = dict[tuple[str, str], Cursor]


@dataclass(frozen=True, slots=True)
class Evaluations:
    """What `--metrics` gave."""

    path: Location
    points: Mapping[str, Points]  # by the run's name as the file has it

    def check(self, runs: Collection[str]) -> None:
        unknown = [name for name in self.points if run_named(name, runs) is None]
        if unknown:
            others = f" ({len(unknown) - 1:,} more of its runs are unknown too)" if unknown[1:] else ""
            raise CkptdiffError(
                f"--metrics {self.path}: there is no run {unknown[0]}{others}. "
                f"The nearest: {', '.join(nearest(unknown[0], runs))}. Use the names in `ckptdiff summary`."
            )

    def readings(self, runs: Collection[str], cursors: Cursors) -> Iterator[Reading]:
        source = printable(f"--metrics {Path(self.path).name}")
        by_run: dict[str, list[Points]] = {}
        for name, points in self.points.items():
            by_run.setdefault(run_named(name, runs) or name, []).append(points)
        for run, parts in by_run.items():
            packed = (bytes(each) for part in parts for each in (part.series, part.steps, part.epochs, part.values))
            version = xxhash.xxh3_64_hexdigest(b"".join(packed) + ascii([part.names() for part in parts]).encode())
            if (cursor := cursors.get((run, source), Cursor(run=run, source=source))).version != version:
                yield from (Reading(cursor=replace(cursor, version=version), points=p, rank=GIVEN) for p in parts)


class Logbook:
    def __init__(self, publisher: Publisher, cursors: Cursors, tally: Tally) -> None:
        self._publisher, self._cursors, self._tally = publisher, cursors, tally

    def read_logs(self, runs: Sequence[Beside]) -> list[Problem]:
        """Gives the problems that these runs' logs now have."""
        self.add(_readings(runs, self._cursors))
        return [
            Problem(printable(file.path), each.run, None, None, UNREAD_LOG, printable(cursor.fault))
            for each in runs
            for file in each.logs
            if (cursor := self._cursors.get((each.run, each.source_of(file)))) and cursor.fault
        ]

    def add(self, readings: Iterator[Reading]) -> None:
        for batch in _batches(readings):
            self._commit(batch)

    def _commit(self, batch: Sequence[Reading]) -> None:
        moved = {(reading.cursor.run, reading.cursor.source): reading.cursor for reading in batch}
        n_new = 0

        def change(store: Transaction) -> None:
            nonlocal n_new
            now = read_cursors(store)
            if any(now.get(key) != self._cursors.get(key) for key in moved):  # another scan has read on
                raise OutdatedError
            put_cursors(store, moved.values())
            n_new = put_points(store, batch)

        self._publisher.commit(change, reads={run for run, _ in moved})
        self._cursors.update(moved)
        self._tally.n_logged += n_new


def _batches(readings: Iterator[Reading]) -> Iterator[list[Reading]]:
    batch: list[Reading] = []
    n_points = 0
    for reading in readings:
        batch.append(reading)
        if (n_points := n_points + len(reading.points)) >= POINTS_IN_A_COMMIT:
            yield batch
            batch, n_points = [], 0
    if batch:
        yield batch


def _readings(runs: Sequence[Beside], cursors: Cursors) -> Iterator[Reading]:
    has_told = False
    for each in runs:
        for file in each.logs:
            stored = cursors.get((each.run, source := each.source_of(file)))
            cursor = stored or Cursor(run=each.run, source=source)
            if cursor.version == version_of(file) or (kind := reader_of(file.path)) is None:
                continue
            try:
                reading = read_on(file, kind, cursor, each.history.keys() - {0})
            except CkptdiffError as error:
                if not has_told:
                    log.warning("%s and its like were not read: %s", file.path, error)
                has_told = True
                continue
            if reading.cursor != stored or len(reading.points):
                yield reading

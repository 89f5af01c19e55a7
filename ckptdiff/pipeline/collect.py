"""Gather the results of units, in any order, and commit each job once it is whole."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from ckptdiff.discover.places import printable
from ckptdiff.formats.checkpoint import WEIGHT
from ckptdiff.measure import digests
from ckptdiff.pipeline.survey import Survey
from ckptdiff.records import BASE_PREFIX, EVERYTHING, CheckpointId, Job, Problem, Unit, UnitResult
from ckptdiff.store.commit import commit
from ckptdiff.store.frames import Frames, frames_of
from ckptdiff.store.pending import Pending
from ckptdiff.store.publish import publish
from ckptdiff.store.schema import CHECKPOINT, conformed
from ckptdiff.store.volumes import Volume


@dataclass(slots=True)
class _Progress:
    units: list[Unit]
    results: dict[str, Frames] = field(default_factory=dict)  # by the unit's first name
    failed: set[CheckpointId] = field(default_factory=set)
    lost: int = 0  # units that gave no result at all

    @property
    def job(self) -> Job:
        return self.units[0].job


class Collector:
    def __init__(self, volume: Volume, survey: Survey, jobs: list[list[Unit]]) -> None:
        self._volume, self._survey, self._pending = volume, survey, Pending(volume)
        self._jobs = deque(_Progress(units) for units in jobs)
        self._by_job = {id(progress.job): progress for progress in self._jobs}
        self.problems: dict[tuple[str | None, str], Problem] = {}
        self.measured: set[CheckpointId] = set()
        self.n_pairs = self.bytes_read = self.failed_units = 0
        for progress in self._jobs:
            for unit in progress.units if len(progress.units) > 1 else ():
                if (frames := self._pending.load(unit)) is not None:
                    progress.results[unit.first] = frames
        self._publish_ready()

    def units(self) -> Iterator[Unit]:
        """Those that no earlier scan left a result for."""
        return (unit for progress in list(self._jobs) for unit in progress.units if unit.first not in progress.results)

    def accept(self, unit: Unit, result: UnitResult) -> None:
        progress, frames = self._by_job[id(unit.job)], frames_of(unit.job, result)
        self.bytes_read += result.bytes_read
        self.failed_units += result.is_worth_retrying
        for index, (cause, detail) in result.failures.items():
            member = unit.job.members[index]
            progress.failed.add(member.id)
            self._note(Problem(printable(member.source.path), *member.id, None, cause, printable(detail)))
        progress.results[unit.first] = frames
        if len(progress.results) < len(progress.units) and not result.failures:
            self._pending.save(unit, frames)
        self._publish_ready()

    def lose(self, unit: Unit, why: str) -> None:
        """A unit failed outright. The rest of its job waits in the store for the next scan."""
        self._by_job[id(unit.job)].lost += 1
        self.failed_units += 1
        detail = f"a unit of work failed ({why}). The next scan will try again."
        for member in (member for member in unit.job.members if member.own):
            self._note(Problem(printable(member.source.path), *member.id, None, "unit_failed", detail))
        self._publish_ready()

    def _note(self, problem: Problem) -> None:
        self.problems.setdefault((problem.path, problem.cause), problem)

    def _publish_ready(self) -> None:
        """In the plan's order, since a job's pairs lean on the checkpoints of the jobs before it."""
        while self._jobs and len(self._jobs[0].results) + self._jobs[0].lost == len(self._jobs[0].units):
            progress = self._jobs.popleft()
            if not progress.lost:
                self._publish(progress)
            progress.results = {first: {} for first in progress.results}

    def _publish(self, progress: _Progress) -> None:
        job, headers = progress.job, self._survey.headers
        parts = [progress.results[unit.first] for unit in progress.units]
        frames = {table: pl.concat(part[table] for part in parts) for table in parts[0]}
        if not job.spectra:
            frames["sketches"] = self._whole_sketches(frames["sketches"])
            if EVERYTHING in job.selectors:
                self._take_digests(frames["tensors"])
        change = partial(
            publish,
            job=job,
            frames=frames,
            headers=headers,
            architectures=self._survey.architectures,
            failed=progress.failed,
        )
        commit(self._volume, change)
        for unit in progress.units:
            self._pending.drop(unit)
        self.measured |= {m.id for m in job.members if m.own and not m.id.run.startswith(BASE_PREFIX)} - progress.failed
        self.n_pairs += 0 if job.spectra else sum(progress.failed.isdisjoint((p.a, p.b)) for p in job.pairs)

    def _take_digests(self, tensors: pl.DataFrame) -> None:
        weights = (
            tensors.filter((pl.col("role") == WEIGHT) & ~pl.col("is_slice")).group_by(CHECKPOINT).agg("name", "digest")
        )
        for run, step, names, values in weights.iter_rows():
            header = self._survey.headers[CheckpointId(run, step)]
            header.digest = digests.of_weights(dict(zip(names, values, strict=True)), header.ties)

    def _whole_sketches(self, parts: pl.DataFrame) -> pl.DataFrame:
        """A sketch is linear: that of a checkpoint is the sum of those of its units."""
        sums: dict[CheckpointId, np.ndarray] = {}
        for run, step, part in zip(parts["run"], parts["step"], parts["sums"].to_numpy(), strict=True):
            with np.errstate(invalid="ignore"):
                sums[CheckpointId(run, step)] = sums.get(CheckpointId(run, step), 0.0) + part
        if not sums:
            return parts
        columns = {
            "run": [each.run for each in sums],
            "step": [each.step for each in sums],
            "basis": [self._survey.headers[each].sketch_basis for each in sums],
            "sums": np.stack(list(sums.values())),
        }
        return conformed("sketches", pl.DataFrame(columns))

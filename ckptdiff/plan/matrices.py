"""The tasks of the whole-matrix measures, less those that are done, as units of work."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

from ckptdiff.behaviour.evaluators import Evaluator
from ckptdiff.catalog.entry import Entry
from ckptdiff.catalog.lineups import Lineup, is_adapter_of, lineups_of, may_be_base
from ckptdiff.formats.checkpoint import Naming
from ckptdiff.measure.matrices import Done, Study, measures
from ckptdiff.names import lined_up
from ckptdiff.plan.jobs import units_of
from ckptdiff.plan.pairs import MOST_RUNS_FOR_ALL_PAIRS, histories_of
from ckptdiff.plan.planner import PlanOptions
from ckptdiff.records import EVERYTHING, CheckpointId, Job, Member, Shapes, Task, Unit
from ckptdiff.sorting import natural

# Small tasks share a job, since a job has fixed costs. A large one has its own, so that a kill loses little.
MOST_TASKS_IN_A_JOB = 32
MOST_BYTES_IN_A_JOB = 64 << 20

Seeds = Callable[[], Sequence[Sequence[CheckpointId]]]  # those of each cohort and step


def plan_measure(
    measure: str,
    settings: frozenset[str],
    *,
    known: Mapping[CheckpointId, Entry],
    architectures: Mapping[str, Shapes],
    done: Done,
    wanted: PlanOptions,
    seeds: Seeds,
    evaluator: Evaluator | None = None,
) -> tuple[list[list[Unit]], list[Task]]:
    """The units of each job, and the tasks that a file is gone for."""
    steps: dict[str, list[int]] = defaultdict(list)
    for run, step in sorted(each for each, entry in known.items() if entry.is_stored and not entry.is_base):
        steps[run].append(step)
    latest = {run: known[CheckpointId(run, steps[run][-1])].architecture for run in sorted(steps, key=natural)}
    readable = frozenset(each for each, entry in known.items() if entry.is_stored and entry.source)
    histories = histories_of((each for each, entry in known.items() if entry.is_stored), wanted.resumes)
    jobs, lost, planned, base = [], [], set[Task](), wanted.base
    of_base, base_source = (architectures[known[base].architecture], known[base].source) if base else ({}, None)
    for lineup in lineups_of(latest, architectures):
        study = Study(
            steps={run: steps[run] for run in lineup.runs if run in wanted.runs},
            starts={run: histories[run][0] for run in lineup.runs},
            readable=readable,
            base=base if base and may_be_base(of_base, lineup.shapes) else None,
            adapts_the_base=is_adapter_of(of_base, lineup.shapes),
            seeds=lambda lineup=lineup: list(_pairs_of(seeds(), lineup, wanted)),  # type: ignore[misc]
            settings=settings,
            done=done,
        )
        asked = (task for task in measures()[measure].tasks(study) if task not in planned)
        planned.update(due := [task for task in asked if not task.settings <= done.get(task[:2], frozenset())])
        lost += [task for task in due if not readable.issuperset(task.sides)]
        spelt = cache(lambda architecture, lineup=lineup: lined_up(lineup.shapes, architectures[architecture]))
        possible = [task for task in due if readable.issuperset(task.sides)]
        # An evaluation may take any time, whatever the checkpoint's size.
        for tasks in ([task] for task in possible) if evaluator else _batches(possible, known):
            entries = [known[each] for each in sorted({side for task in tasks for side in task.sides})]
            own = {task.checkpoint for task in tasks}
            members = tuple(
                Member(e.id, e.stamp, e.source, e.naming or Naming(), e.id in own, spelt(e.architecture))
                for e in entries
                if e.source
            )
            job = Job(members, (), (EVERYTHING,), measure=measure, tasks=tuple(tasks))
            job = replace(job, evaluator=evaluator, base_folder=base_source.folder if base_source else None)
            whole = [Unit(job, nbytes=sum(known[side].nbytes for task in tasks for side in task.sides))]
            jobs.append(units_of(job, lineup.shapes, wanted.unit_bytes) if measures()[measure].IS_BY_TENSOR else whole)
    return jobs, lost


def _pairs_of(
    groups: Sequence[Sequence[CheckpointId]], lineup: Lineup, wanted: PlanOptions
) -> Iterator[tuple[CheckpointId, CheckpointId]]:
    for group in groups:
        seeds = sorted(each for each in group if each.run in lineup.runs)
        runs = [each.run for each in seeds]
        first = next((run for run in wanted.baselines if run in runs), min(runs, key=natural, default=None))
        is_all = wanted.pairs == "all" or (wanted.pairs is None and len(seeds) <= MOST_RUNS_FOR_ALL_PAIRS)
        for a, b in combinations(seeds, 2):
            if (is_all or first in (a.run, b.run)) and not wanted.runs.isdisjoint((a.run, b.run)):
                yield a, b


def _batches(tasks: Sequence[Task], known: Mapping[CheckpointId, Entry]) -> Iterator[list[Task]]:
    batch, nbytes = [], 0
    for task in tasks:
        batch.append(task)
        nbytes += known[task.checkpoint].nbytes
        if len(batch) == MOST_TASKS_IN_A_JOB or nbytes >= MOST_BYTES_IN_A_JOB or task is tasks[-1]:
            yield batch
            batch, nbytes = [], 0

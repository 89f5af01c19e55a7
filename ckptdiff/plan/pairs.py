"""The pairs that a study should have, over every checkpoint that was ever known."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, pairwise

from ckptdiff.names import natural
from ckptdiff.records import CheckpointId, Pair

MOST_RUNS_FOR_ALL_PAIRS = 16
MOST_IN_A_COHORT = 32


def within_run(run: str, steps: Sequence[int], base: CheckpointId | None) -> Iterator[Pair]:
    ids = [CheckpointId(run, step) for step in steps]
    for earlier, later in pairwise(ids):
        yield Pair("previous", earlier, later)
        yield Pair("initial", ids[0], later)
    if base is not None:
        yield from (Pair("base", base, each) for each in ids)


def across_runs(
    steps: Mapping[str, Sequence[int]], mode: str | None, baseline: str, cohorts: Mapping[str, str]
) -> Iterator[Pair]:
    """`mode` is all, baseline or none. By default it is all, or where that is too many, all in each cohort."""
    if mode == "none":
        return
    saved = {run: set(of_run) for run, of_run in steps.items()}
    everything = mode == "all" or (mode is None and len(steps) <= MOST_RUNS_FOR_ALL_PAIRS)
    of_cohorts = set(_within_cohorts(steps, cohorts)) if mode is None else set()
    for a, b in combinations(sorted(steps), 2):
        if everything or baseline in (a, b) or (a, b) in of_cohorts:
            shared = sorted(saved[a] & saved[b])
        else:
            shared = sorted(saved[a] & saved[b])[:1] if mode is None else []
        yield from (Pair("cross_run", CheckpointId(a, step), CheckpointId(b, step)) for step in shared)
        is_lone = len(steps[a]) == len(steps[b]) == 1 and saved[a] != saved[b]
        if is_lone and (mode != "baseline" or baseline in (a, b)):
            yield Pair("relative", *sorted((CheckpointId(run, steps[run][0]) for run in (a, b)), key=lambda c: c.step))


def _within_cohorts(runs: Iterable[str], cohorts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """In a cohort that is too large, each run is set against its first."""
    members = defaultdict(list)
    for run in sorted(cohorts.keys() & set(runs)):
        members[cohorts[run]].append(run)
    for of_cohort in members.values():
        first = min(of_cohort, key=natural)
        yield from (pair for pair in combinations(of_cohort, 2) if len(of_cohort) <= MOST_IN_A_COHORT or first in pair)


def displaced_by(checkpoints: Iterable[CheckpointId], pairs: Iterable[Pair]) -> dict[CheckpointId, list[Pair]]:
    """For each checkpoint, the pairs that are not what their kind says once it is in the store."""
    steps: dict[str, list[int]] = defaultdict(list)
    for run, step in sorted(checkpoints):
        steps[run].append(step)
    displaced = defaultdict(list)
    for pair in pairs if steps else ():
        of_run, between = steps.get(pair.b.run, []), []
        if pair.kind == "previous":
            between = of_run[bisect_right(of_run, pair.a.step) : bisect_left(of_run, pair.b.step)]
        elif pair.kind == "initial":
            between = of_run[: bisect_left(of_run, pair.a.step)]
        for step in between:
            displaced[CheckpointId(pair.b.run, step)].append(pair)
    return dict(displaced)

"""The pairs that a study should have, over every checkpoint that was ever known."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, pairwise

from ckptdiff.records import CheckpointId, Pair, Resume, is_base_run
from ckptdiff.sorting import natural

MOST_RUNS_FOR_ALL_PAIRS = 16
MOST_RUNS_FOR_FIRST_PAIRS = 200  # beyond that, even one step of each pair would be most of a scan's work
MOST_IN_A_COHORT = 32

Displaced = tuple[Pair, Sequence[CheckpointId]]


def histories_of(known: Iterable[CheckpointId], resumes: Iterable[Resume]) -> dict[str, list[CheckpointId]]:
    """Each run's checkpoints in order, after those of the folders that it carries on from."""
    histories: dict[str, list[CheckpointId]] = defaultdict(list)
    for each in sorted(known):
        if not is_base_run(each.run):
            histories[each.run].append(each)
    for resume in sorted(resumes, key=lambda resume: (resume.start.step, resume.source.step)):
        (before, step), run = resume.source, resume.start.run
        inherited = [each for each in histories[before] if each.step <= step]
        histories[run] = inherited + [each for each in histories[run] if each.step > step]
    return histories


def within_run(run: str, history: Sequence[CheckpointId], base: CheckpointId | None) -> Iterator[Pair]:
    for earlier, later in pairwise(history):
        if later.run == run:
            yield Pair("previous", earlier, later)
            yield Pair("initial", history[0], later)
    if base is not None:
        yield from (Pair("base", base, each) for each in history if each.run == run)


def across_runs(
    saved: Mapping[str, Mapping[int, CheckpointId]], mode: str | None, baseline: str, cohorts: Mapping[str, str]
) -> Iterator[Pair]:
    """`mode` is all, baseline or none. By default it is all, or where that is too many, all in each cohort."""
    if mode == "none":
        return
    everything = mode == "all" or (mode is None and len(saved) <= MOST_RUNS_FOR_ALL_PAIRS)
    of_cohorts = set(_within_cohorts(saved, cohorts)) if mode is None else set()
    for a, b in combinations(sorted(saved), 2):
        shared = sorted(saved[a].keys() & saved[b].keys())
        if not (everything or baseline in (a, b) or (a, b) in of_cohorts):
            shared = shared[:1] if mode is None and len(saved) <= MOST_RUNS_FOR_FIRST_PAIRS else []
        yield from (Pair("cross_run", *sorted((saved[a][step], saved[b][step]))) for step in shared)
        is_lone = len(saved[a]) == len(saved[b]) == 1 and saved[a].keys() != saved[b].keys()
        if is_lone and (mode != "baseline" or baseline in (a, b)):
            yield Pair("relative", *sorted((*saved[a].values(), *saved[b].values()), key=lambda each: each.step))


def _within_cohorts(runs: Iterable[str], cohorts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """In a cohort that is too large, each run is set against its first."""
    members = defaultdict(list)
    for run in sorted(cohorts.keys() & set(runs)):
        members[cohorts[run]].append(run)
    for of_cohort in members.values():
        first = min(of_cohort, key=natural)
        yield from (pair for pair in combinations(of_cohort, 2) if len(of_cohort) <= MOST_IN_A_COHORT or first in pair)


def displaced(histories: Mapping[str, Sequence[CheckpointId]], pairs: Iterable[Pair]) -> Iterator[Displaced]:
    """The pairs that are not what their kind says, each with the checkpoints that come before its later side."""
    places = {run: {each: at for at, each in enumerate(history)} for run, history in histories.items()}
    for pair in (pair for pair in pairs if pair.kind in ("previous", "initial")):
        a, b = (places[pair.b.run].get(side) for side in (pair.a, pair.b))
        if a is None or b is None:
            yield pair, ()
        elif between := histories[pair.b.run][slice(a + 1, b) if pair.kind == "previous" else slice(a)]:
            yield pair, between

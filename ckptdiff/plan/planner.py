"""What is wanted, less what the store has, is the plan."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from ckptdiff.catalog.entry import Entry, Pairs, missing
from ckptdiff.catalog.lineups import Lineup, is_adapter_of, lineups_of, may_be_base, mismatches
from ckptdiff.formats.checkpoint import Naming
from ckptdiff.formats.labels import is_component
from ckptdiff.names import line_up, lined_up
from ckptdiff.plan import pairs as pairing
from ckptdiff.plan.jobs import Work, jobs_of, units_of
from ckptdiff.records import EVERYTHING, CheckpointId, Member, Pair, Problem, Resume, Shapes, Unit, is_base_run
from ckptdiff.sorting import natural


@dataclass(frozen=True, slots=True)
class PlanOptions:
    runs: frozenset[str]  # those that are being scanned. The others are only compared with them
    selectors: tuple[str, ...] = (EVERYTHING,)
    pairs: str | None = None
    baselines: tuple[str, ...] = ()  # the first that is in a lineup is its baseline
    base: CheckpointId | None = None
    unit_bytes: int = 8 << 30
    cohorts: Mapping[str, str] = field(default_factory=dict)  # of each run, where that is known and matters
    resumes: tuple[Resume, ...] = ()

    @property
    def trainings(self) -> dict[str, str]:
        """For each folder that the views show as a part of another run, that run."""
        return {each.start.run: each.training for each in self.resumes if each.training}


@dataclass(slots=True)
class Plan:
    jobs: list[list[Unit]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    baselines: list[str] = field(default_factory=list)
    lost: list[Pair] = field(default_factory=list)  # wanted, never measured, and one side's file is gone
    # Stored pairs whose earlier side is no longer the previous or the first, by each checkpoint that comes between.
    displaced: dict[CheckpointId, list[Pair]] = field(default_factory=dict)
    outdated: set[Pair] = field(default_factory=set)  # the same where that is stored already, as after a resume


def plan(
    known: Mapping[CheckpointId, Entry],
    done: Pairs,
    architectures: Mapping[str, Shapes],
    wanted: PlanOptions,
) -> Plan:
    steps: dict[str, list[int]] = defaultdict(list)
    for run, step in sorted(known):
        if not is_base_run(run):
            steps[run].append(step)
    latest = {run: known[CheckpointId(run, steps[run][-1])].architecture for run in sorted(steps, key=natural)}
    # An actor is compared with actors, and is not expected to be the model of its critic.
    components: dict[str, dict[str, str]] = defaultdict(dict)
    for run, architecture in latest.items():
        components[_component_of(run, latest)][run] = architecture
    result, by_component = Plan(), [lineups_of(runs, architectures) for runs in components.values()]
    lineups = [lineup for of_component in by_component for lineup in of_component]
    histories = pairing.histories_of(known, wanted.resumes)
    for lineup in lineups:
        of_lineup = {run: steps[run] for run in lineup.runs}
        _LineupPlanner(lineup, of_lineup, histories, known, architectures, wanted).add_to(result, done)
    for pair, between in pairing.displaced(histories, done):
        for each in (each for each in between if not known[each].is_stored):
            result.displaced.setdefault(each, []).append(pair)
        if pair.b.run in wanted.runs and (not between or any(known[each].is_stored for each in between)):
            result.outdated.add(pair)
    for first, *others in by_component:
        detail = f"its model is not that of {first.runs[0]}, so the two are not compared."
        for before, lineup in enumerate(others):
            if any(lineup.shapes.keys() == earlier.shapes.keys() for earlier in (first, *others[:before])):
                result.notices.append(f"{lineup.runs[0]} has another width, so it is compared only with its like.")
            else:
                result.problems.append(Problem(None, lineup.runs[0], None, None, "different_architecture", detail))
    return result


def _component_of(run: str, runs: Mapping[str, str]) -> str:
    """Its last name, if that is a network's and another model lies beside it, as in a pipeline."""
    above, _, name = run.rpartition("/")
    if not is_component(name):
        return ""
    beside = (other for other in runs if other.rpartition("/")[0] == above and is_component(other.rpartition("/")[2]))
    return name if any(runs[other] != runs[run] for other in beside) else ""


@dataclass(frozen=True, slots=True)
class _LineupPlanner:
    lineup: Lineup
    steps: dict[str, list[int]]
    histories: Mapping[str, list[CheckpointId]]
    known: Mapping[CheckpointId, Entry]
    architectures: Mapping[str, Shapes]
    wanted: PlanOptions

    def add_to(self, result: Plan, done: Pairs) -> None:
        wanted, runs = self.wanted, self.lineup.runs
        baseline = next((run for run in wanted.baselines if run in self.steps), runs[0])
        base = wanted.base if wanted.base and may_be_base(self._shapes(wanted.base), self.lineup.shapes) else None
        is_added = base is not None and is_adapter_of(self._shapes(base), self.lineup.shapes)
        ids = [CheckpointId(run, step) for run in runs for step in self.steps[run]]
        ours = [each for each in ids if each.run in wanted.runs]
        pairs = [
            pair for run in runs if run in wanted.runs for pair in pairing.within_run(run, self.histories[run], base)
        ]
        trainings, saved = wanted.trainings, defaultdict[str, dict[int, CheckpointId]](dict)
        for each in (each for run in runs for each in self.histories[run] if each.run == run):
            saved[trainings.get(each.run, each.run)][each.step] = each
        across = pairing.across_runs(saved, wanted.pairs, trainings.get(baseline, baseline), wanted.cohorts)
        pairs += (pair for pair in across if pair.a.run in wanted.runs or pair.b.run in wanted.runs)

        present = [each for each in [*ours, *filter(None, [base])] if self.known[each].source]
        entries = [self.known[each] for each in present if not self.known[each].is_borrowed]
        work: list[Work] = [(entry.lacking(wanted.selectors), entry.id) for entry in entries]
        # A checkpoint that is topped up has its pairs measured again with it, in the same job.
        due = {entry.id: entry.lacking(wanted.selectors) for entry in entries if entry.is_due(wanted.selectors)}
        lost = []
        for pair in pairs:
            measured = done.get(pair, frozenset())
            if self.known[pair.a].source and self.known[pair.b].source:
                again = due.get(pair.b) or (due.get(pair.a) if pair.kind == "cross_run" else None)
                work.append((again or missing(wanted.selectors, measured), pair))
            elif not measured or EVERYTHING in missing(wanted.selectors, measured):
                lost.append(pair)

        renamed = cache(lambda architecture: lined_up(self.lineup.shapes, self.architectures[architecture]))

        def member(each: CheckpointId, own: bool) -> Member:
            known = self.known[each]
            assert known.source is not None
            return Member(each, known.stamp, known.source, known.naming or Naming(), own, renamed(known.architecture))

        def as_sum(each: CheckpointId, _: bool) -> Member:
            return replace(member(each, False), lined_up={}, added_to=None if each == base else base)

        # An adapter is set against the base as their sum, and against all else as it is. So these are jobs apart.
        def is_a_sum(what: object) -> bool:
            return is_added and isinstance(what, Pair) and what.kind == "base"

        sums = [item for item in work if item[0] and is_a_sum(item[1])]
        jobs = jobs_of((item for item in work if item[0] and not is_a_sum(item[1])), member)
        result.jobs += [units_of(job, self.lineup.shapes, wanted.unit_bytes) for job in jobs]
        result.jobs += [
            [Unit(job, nbytes=len(job.pairs) * self.known[base].nbytes)] for job in jobs_of(sums, as_sum) if base
        ]
        result.baselines.append(baseline)
        blamed = Counter(pair.b.run if pair.b.run in wanted.runs else pair.a.run for pair in lost)
        result.problems += self._problems(ids, base, blamed)
        result.lost += lost
        result.notices += self._notices(ids, saved, base, baseline)

    def _shapes(self, each: CheckpointId) -> Shapes:
        return self.architectures[self.known[each].architecture]

    def _variants(self, ids: list[CheckpointId]) -> list[CheckpointId]:
        """One checkpoint for each run and architecture."""
        return list({(each.run, self.known[each].architecture): each for each in reversed(ids)}.values())[::-1]

    def _problems(self, ids: list[CheckpointId], base: CheckpointId | None, lost: Counter[str]) -> Iterator[Problem]:
        first = self.lineup.runs[0]
        first_scanned = next((run for run in self.lineup.runs if run in self.wanted.runs), None)
        for each in self._variants(ids):
            source, shapes = self.known[each].source, self._shapes(each)
            found = [] if shapes is self.lineup.shapes else list(mismatches(self.lineup.shapes, shapes, first))
            if base and each.run == first_scanned and not is_adapter_of(self._shapes(base), shapes):
                found += mismatches(self._shapes(base), shapes, "the base")
            yield from (Problem(source.path if source else None, each.run, each.step, *mismatch) for mismatch in found)
        if self.wanted.base and first_scanned and not base:
            detail = "it has no tensor in common with the base. If the names differ, use --rename."
            yield Problem(None, first_scanned, None, None, "different_architecture", detail)
        for run, count in lost.items():
            detail = (
                f"{count} of its comparisons cannot be made exactly, since one side's file is gone. "
                "Estimates stand in for the whole model; --keep-reference keeps drift exact from now on."
            )
            yield Problem(None, run, None, None, "pair_missing", detail)

    def _notices(
        self, ids: list[CheckpointId], saved: Mapping[str, Collection[int]], base: CheckpointId | None, baseline: str
    ) -> Iterator[str]:
        runs = list(saved)
        if self.wanted.pairs is None and len(runs) > pairing.MOST_RUNS_FOR_ALL_PAIRS:
            at_first = "each pair is compared at its first shared step. After that "
            yield (
                f"With {len(runs)} comparable runs, {at_first * (len(runs) <= pairing.MOST_RUNS_FOR_FIRST_PAIRS)}"
                f"a run is compared with {baseline} and with its cohort, or only with the first of a cohort of over "
                f"{pairing.MOST_IN_A_COHORT}. --pairs all compares everything."
            )
        savers = Counter(step for steps in saved.values() for step in steps)
        alone = [run for run in runs if all(savers[step] == 1 for step in saved[run])]
        lone = [run for run in runs if len(saved[run]) == 1]
        alone = [run for run in alone if run not in lone or len(lone) == 1]
        if alone and len(runs) > 1:
            yield f"No other run saved a step that these did, so they are compared with none: {', '.join(alone)}."
        for each in [*self._variants(ids), *filter(None, [base])]:
            if (shapes := self._shapes(each)) is not self.lineup.shapes:
                theirs, ours = line_up(self.lineup.shapes, shapes)
                if theirs != ours:
                    yield f"Lined up {ours}* in {each.run} with {theirs}* in {runs[0]}."

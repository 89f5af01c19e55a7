"""`summary`: how the runs relate and what went wrong. The flow's artifact and the report give the same."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

from ckptdiff.answers.answer import Answer, Table
from ckptdiff.answers.copies import Copy, copies_of
from ckptdiff.answers.descent import CLOSENESS, Run, Runs, related_runs
from ckptdiff.answers.diagnosis import Diagnosis, Policy, diagnose
from ckptdiff.answers.seeds.spread import spread_sentences
from ckptdiff.changes.sentences import Change, sentences_of
from ckptdiff.derive.session import Session
from ckptdiff.records import Problem
from ckptdiff.wording import NAMES_SHOWN, counted, some

RELATIONS = "select relation, count(*) from relations group by all"
# Also those that were taken for the symptom of another finding.
RESETS = "select count(distinct run) as n from each_finding where kind = 'optimizer_reset'"
CHANGES = """
from change_kinds semi join (select run, max(step) as step from scanned group by run) using (run, step) order by run"""
PROBLEMS = "select cause, path, run, step, name, detail from problems order by cause, run, path, name"


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Summary(Answer):
    diagnosis: Diagnosis
    runs: list[Run]
    relations: dict[str, int]  # how many pairs of runs have each
    spread: dict[str, list[str]]  # sentences, by cohort
    problems: list[Problem]
    n_reset: int  # runs
    changes: dict[str, list[str]]  # by run: in sentences, what kinds of change it has had since the base
    copies: list[Copy]  # the reruns that did not reproduce first

    @property
    def n_unreproduced(self) -> int:
        return sum(copy.has_failed for copy in self.copies)

    @property
    def verdict(self) -> str:
        failed = f" {counted(self.n_unreproduced, 'rerun')} did not reproduce." if self.n_unreproduced else ""
        return self.diagnosis.verdict + failed

    def sentences(self) -> list[str]:
        findings = (f"{each.label}: {each.kind} in {each.where}. {each.message}" for each in self.diagnosis.findings)
        told = (*islice(findings, NAMES_SHOWN), *(copy.sentence for copy in self.copies[:NAMES_SHOWN]))
        return [self.verdict, *told, *self.limits(), self.diagnosis.coverage.sentence]

    def table(self) -> Table:
        return Runs(self.runs).table()

    def since_the_base(self, most: int) -> list[str]:
        """Runs of which the same can be said are told together."""
        alike = defaultdict(list)
        for run, sentences in self.changes.items():
            alike[" ".join(sentences)].append(run)
        told = [f"What changed in {some(runs)} since the base. {text}" for text, runs in alike.items()]
        return told[:most] + ["`ckptdiff summary --all` says what changed in the other runs."] * bool(told[most:])

    def limits(self) -> list[str]:
        """What cannot be said, and why."""
        notes = []
        if len(self.runs) == 1:
            notes.append("With one run, there is nothing to compare it with.")
        elif self.runs and all(run.stands_alone for run in self.runs):
            notes.append(
                "These are finished models, and their files do not show which came first. "
                "If they are repeats of one setting, say so with `ckptdiff label --cohort`."
            )
        elif self.runs and not self.spread:
            notes.append("No cohort has two different seeds at one step, so there is no spread across seeds.")
        if self.runs and all(run.n_checkpoints == 1 for run in self.runs):
            notes.append("With one checkpoint in each run, there is no drift, and no check over time.")
        if partial := sum(not run.complete for run in self.runs):
            notes.append(f"{counted(partial, 'run')} scanned with --only: nothing is claimed of the whole model.")
        return notes

    def optimizer(self) -> str:
        if self.n_reset:
            return f"Signs of an optimizer reset show in {counted(self.n_reset, 'run')}."
        if n_checked := self.diagnosis.coverage.n_checked["optimizer_reset"]:
            return f"No optimizer reset shows in the {counted(n_checked, 'run')} that could be checked for one."
        return "Optimizer resets were not checked: no run has two saves with a step counter."


def summary_of(session: Session, policy: Policy) -> Summary:
    tally = dict(session.tuples(RELATIONS))
    return Summary(
        diagnosis=diagnose(session, policy),
        runs=related_runs(session),
        copies=copies_of(session),
        relations={kind: tally[kind] for kind in CLOSENESS if kind in tally},
        spread=spread_sentences(session),
        problems=session.records(Problem, PROBLEMS),
        n_reset=session.rows(RESETS)[0]["n"],
        changes={
            run: sentences_of({row["name"]: Change(*map(row.__getitem__, Change._fields)) for row in rows})
            for run, rows in session.grouped("run", CHANGES).items()
        },
    )

"""The answers that the summary, the flow's artifact and the report all give."""

from dataclasses import dataclass
from itertools import groupby

from ckptdiff.report.descent import CLOSENESS, related
from ckptdiff.report.diagnosis import Diagnosis, Policy, diagnose
from ckptdiff.report.text import counted, shown
from ckptdiff.store.query import Row, Session

RUNS = """
select run, cohort, seed, n_checkpoints, first_step, last_step, any_value(loss) filter (step = last_step) as loss,
    any_value(loss_name) filter (step = last_step) as loss_name, bool_and(complete) as complete
from runs inner join checkpoints using (run) group by all"""
RELATIONS = "select relation, count(*) from relations group by all"
# Also those that were taken for the symptom of another finding.
RESETS = "select count(distinct run) as n from each_finding where kind = 'optimizer_reset'"
SPREAD = """
select cohort, step, metric, n_runs, mean, std, is_estimate from seed_spread
where name = '*' and metric in ('drift', 'distance') and n_runs > 1
qualify rank() over (partition by cohort order by n_runs desc, step desc) = 1 order by cohort, metric desc"""
PROBLEMS = "select cause, path, run, step, name, detail from problems order by cause, run, path, name"


@dataclass(frozen=True, slots=True, kw_only=True)
class Answers:
    diagnosis: Diagnosis
    runs: list[Row]  # each with its closest `relation` to a run before it, and the `evidence` of it
    relations: dict[str, int]
    spread: list[Row]
    problems: list[Row]
    n_reset: int  # runs

    def gaps(self) -> list[str]:
        """What cannot be said, and why."""
        notes = []
        if len(self.runs) == 1:
            notes.append("With one run, there is nothing to compare it with.")
        elif self.runs and not self.spread:
            notes.append("No cohort has two different seeds at one step, so there is no spread across seeds.")
        if self.runs and all(run["n_checkpoints"] == 1 for run in self.runs):
            notes.append("With one checkpoint in each run, there is no drift, and no check over time.")
        if partial := sum(not run["complete"] for run in self.runs):
            notes.append(f"{counted(partial, 'run')} scanned with --only: nothing is claimed of the whole model.")
        return notes

    def optimizer(self) -> str:
        if self.n_reset:
            return f"Signs of an optimizer reset show in {counted(self.n_reset, 'run')}."
        if n_checked := self.diagnosis.coverage.n_checked["optimizer_reset"]:
            return f"No optimizer reset shows in the {counted(n_checked, 'run')} that could be checked for one."
        return "Optimizer resets were not checked: no run has two saves with a step counter."


def answers_of(session: Session, policy: Policy) -> Answers:
    session.keep("relations", "model_diffs", "model_norms", "moment_totals")
    tally = dict(session.table(RELATIONS)[1])
    return Answers(
        diagnosis=diagnose(session, policy),
        runs=related(session, session.rows(RUNS)),
        relations={kind: tally[kind] for kind in CLOSENESS if kind in tally},
        spread=session.rows(SPREAD),
        problems=session.rows(PROBLEMS),
        n_reset=session.rows(RESETS)[0]["n"],
    )


def spread_sentences(answers: Answers) -> list[str]:
    sentences = []
    for (cohort, step), members in groupby(answers.spread, lambda row: (row["cohort"], row["step"])):
        rows = list(members)
        parts = [
            f"{'drift' if row['metric'] == 'drift' else 'apart by'} {shown(row['mean'], 3)}"
            + (f" ± {shown(row['std'], 2)}" if row["std"] is not None else "")
            + " (estimated)" * row["is_estimate"]
            for row in rows
        ]
        whose = "" if cohort == "all" else f" of {cohort}"
        sentences.append(f"Across {rows[0]['n_runs']} seeds{whose}, at step {step}: {', '.join(parts)}.")
    return sentences

"""The answers on one screen."""

from ckptdiff.answers.diagnosis import Diagnosis, Finding, grouped
from ckptdiff.answers.summary import Summary
from ckptdiff.render.text import table, wrapped
from ckptdiff.sorting import natural
from ckptdiff.wording import counted, safe

MOST_RUNS = 12
MOST_FINDINGS = 3
MOST_COHORTS = 2
MOST_EVIDENCE = 3
MOST_NEEDS = 4
RUN_COLUMNS = (
    *("run", "cohort", "seed", "n_checkpoints", "first_step", "last_step"),
    *("loss", "relation", "evidence", "loss_name"),
)


def colour_of(diagnosis: Diagnosis, *, has_doubt: bool = False) -> str:
    if diagnosis.fails("error"):
        return "red"
    return "yellow" if has_doubt or diagnosis.fails_the_gate("warning") else "green"


def finding_lines(finding: Finding, width: int, with_message: bool = True) -> list[str]:
    heading = wrapped(f"{finding.label}: {finding.kind} in {finding.where}", width)
    return heading + (wrapped(finding.message, width, "  ", "") if with_message else [])


def check_lines(diagnosis: Diagnosis, fail_on: str, width: int) -> list[str]:
    lines = wrapped(diagnosis.outcome(fail_on), width, hanging="")
    lines += [line for finding in grouped(diagnosis.every_row) for line in finding_lines(finding, width)]
    if diagnosis.n_runs:
        details = diagnosis.coverage.details(MOST_NEEDS)
        lines += [
            "",
            diagnosis.last_scan,
            *wrapped(diagnosis.coverage.count + (" What the rest need:" if details else ""), width),
        ]
        lines += [line for detail in details for line in wrapped(detail, width, "  ")]
    return lines


def summary_lines(answers: Summary, width: int = 80, everything: bool = False) -> list[str]:
    findings = answers.diagnosis.findings
    lines = wrapped(answers.verdict, width, hanging="")
    crowded = len(answers.runs) > MOST_RUNS // 2 and not everything
    listed = findings if everything else findings[:MOST_FINDINGS]
    for index, finding in enumerate(listed):
        lines += finding_lines(finding, width, with_message=index == 0 or not crowded)
    if hidden := len(findings) - len(listed):
        lines.append(f"and {counted(hidden, 'more finding')}: `ckptdiff check` lists them all.")
    if answers.runs:
        lines += ["", *_run_lines(answers, width, everything), ""]
        notes = answers.since_the_base(len(answers.runs) if everything else MOST_COHORTS)
        notes += [*_cohort_notes(answers, everything), *answers.limits(), answers.optimizer()]
        lines += [line for note in (*notes, answers.diagnosis.coverage.sentence) for line in wrapped(note, width)]
    if answers.problems:
        causes = ", ".join(dict.fromkeys(problem.cause for problem in answers.problems))
        lines += wrapped(f"Problems: {causes}. See: ckptdiff sql 'from problems'", width)
    return lines


def _cohort_notes(answers: Summary, everything: bool) -> list[str]:
    spreads = list(answers.spread.values())
    notes = [note for of_cohort in (spreads if everything else spreads[:MOST_COHORTS]) for note in of_cohort]
    cohorts = sorted({run.cohort for run in answers.runs}, key=natural)
    if everything and spreads and (lone := [cohort for cohort in cohorts if cohort not in answers.spread]):
        notes.append(f"No two seeds at one step: {', '.join(lone)}.")
    if len(cohorts) > 1 and spreads:
        notes.append(f"`ckptdiff cohorts` ranks the {len(cohorts)} settings.")
    return notes


def _run_lines(answers: Summary, width: int, everything: bool) -> list[str]:
    runs = answers.runs
    if len(runs) > MOST_RUNS and not everything:
        related = sorted((run for run in runs if run.interest), key=lambda run: -run.interest)
        runs = [run for run in runs if run in (related or runs)[: MOST_RUNS // 2]]
    losses = {run.loss_name or "loss" for run in runs if run.loss is not None}
    # Where the runs' losses are different metrics, each says which.
    extras = {"loss": "loss", "which": "loss_name"} if len(losses) > 1 else dict.fromkeys(losses, "loss")
    if everything and len({run.cohort for run in runs}) > 1:
        extras = {"cohort": "cohort"} | extras
    columns = ["run", "steps", *extras, "relation"]
    rows, explained = [], 0
    for run in runs:
        steps = f"{run.first_step}-{run.last_step}" if run.n_checkpoints > 1 else str(run.last_step)
        rows.append([run.run, steps, *(getattr(run, key) for key in extras.values()), run.relation])
    header, *body = table(columns, rows, digits=4)
    lines = [header]
    for run, line in zip(runs, body, strict=True):
        start = len(header) - len("relation")
        lines += [line] if len(line) <= width else [line[:start].rstrip(), *wrapped(line[start:], width, "    ")]
        if run.evidence and (everything or (explained := explained + 1) <= MOST_EVIDENCE):
            lines += wrapped(run.evidence, width, "    ")
    if len(runs) < len(answers.runs):
        tally = ", ".join(f"{n:,} {safe(kind)}" for kind, n in answers.relations.items())
        lines += wrapped(
            f"and {counted(len(answers.runs) - len(runs), 'more run')}: --all lists them. Pairs of runs: {tally}.",
            width,
        )
    return lines

"""The answers that the summary, the flow's artifact and the report all give."""

from dataclasses import dataclass
from itertools import groupby

from ckptdiff.names import natural
from ckptdiff.report.text import counted, shown
from ckptdiff.store.query import Row, Session

SEVERITIES = ("error", "warning", "note")
CLOSENESS = ("identical", "fork", "shared_init", "independent", "unknown")
PER_TENSOR = ("stuck_tensor", "frozen_moved")

RUNS = """
select run, cohort, seed, n_checkpoints, first_step, last_step, any_value(loss) filter (step = last_step) as loss,
    any_value(loss_name) filter (step = last_step) as loss_name,
    bool_and(complete) as complete, count(optimizer_step) as n_counted
from runs inner join checkpoints using (run) group by all"""
FINDINGS = """
select severity, kind, run, step, name, message from findings
order by list_position(['error', 'warning', 'note'], severity), run, kind, step, name"""
FIRST_DIFFERENCES = """
select run_a, run_b, count(*) as n, arg_min(name, rank) as name, arg_min(share, rank) as share
from first_differences group by all"""
CONFIG_KEYS = """
select run_a, run_b, list(key order by is_incidental, key) as keys from config_diffs
where not is_incidental or key ilike '%seed%' group by all"""
SPREAD = """
select cohort, step, metric, n_runs, mean, std, is_estimate from seed_spread
where name = '*' and metric in ('drift', 'distance') and n_runs > 1
qualify rank() over (partition by cohort order by n_runs desc, step desc) = 1 order by cohort, metric desc"""
PROBLEMS = "select cause, path, run, step, name, detail from problems order by cause, run, path, name"


@dataclass(frozen=True, slots=True)
class Finding:
    severity: str
    kind: str
    where: str
    message: str


@dataclass(frozen=True, slots=True)
class Answers:
    runs: list[Row]  # each with its closest `relation` to a run before it, and the `evidence` of it
    relations: dict[str, int]
    findings: list[Finding]
    spread: list[Row]
    problems: list[Row]

    def count(self, severity: str) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    @property
    def verdict(self) -> str:
        if not self.runs:
            return "The store has no checkpoints. Add some with `ckptdiff scan FOLDER`."
        scope = (
            f"{counted(len(self.runs), 'run')} ({counted(sum(r['n_checkpoints'] for r in self.runs), 'checkpoint')})"
        )
        found = [counted(self.count(severity), severity) for severity in SEVERITIES[:2] if self.count(severity)]
        left_out = f" Not everything was measured: {counted(len(self.problems), 'problem')}." if self.problems else ""
        return f"{' and '.join(found) if found else 'Nothing wrong found'} in {scope}.{left_out}"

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
        counting = [run for run in self.runs if run["n_counted"]]
        if not counting:
            return "No optimizer state with a step counter was found, so resets cannot be checked."
        if any(finding.kind == "optimizer_reset" for finding in self.findings):
            return "Optimizer state was lost on a resume: see optimizer_reset."
        scope = "every run" if len(counting) == len(self.runs) else f"the {counted(len(counting), 'run')} that saved it"
        return f"Optimizer state carries on without a reset in {scope}."


def answers_of(session: Session) -> Answers:
    session.keep("relations", "model_diffs", "model_norms", "moment_totals")
    runs = sorted(session.rows(RUNS), key=lambda run: (run["first_step"], natural(run["run"])))
    relations = {frozenset((r["run_a"], r["run_b"])): r for r in session.rows("from relations")}
    firsts, keys = ({(r["run_a"], r["run_b"]): r for r in session.rows(q)} for q in (FIRST_DIFFERENCES, CONFIG_KEYS))
    for index, run in enumerate(runs):
        earlier = [(other["run"], relations[frozenset((run["run"], other["run"]))]) for other in runs[:index]]
        run["relation"], run["evidence"] = "", ""
        if earlier:
            other, r = min(earlier, key=lambda e: (CLOSENESS.index(e[1]["relation"]), -(e[1]["last_equal_step"] or 0)))
            pair = (r["run_a"], r["run_b"])
            run["relation"], run["evidence"] = (
                _relation(other, r),
                _evidence(r, firsts.get(pair), keys.get(pair)),
            )
    tally = {kind: n for kind in CLOSENESS if (n := sum(r["relation"] == kind for r in relations.values()))}
    return Answers(runs, tally, grouped(session.rows(FINDINGS)), session.rows(SPREAD), session.rows(PROBLEMS))


def grouped(findings: list[Row]) -> list[Finding]:
    """The findings that have a row for each tensor become one for each run."""
    groups = []
    for (severity, kind, run), members in groupby(findings, lambda f: (f["severity"], f["kind"], f["run"])):
        rows = list(members)
        for row in rows[:1] if kind in PER_TENSOR else rows:
            tensor = f", {row['name']}" if kind in PER_TENSOR else ""
            others = f" and {counted(len(rows) - 1, 'more tensor')}" if kind in PER_TENSOR and rows[1:] else ""
            groups.append(Finding(severity, kind, f"{run}, step {row['step']}{tensor}{others}", row["message"]))
    return groups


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


def _relation(other: str, row: Row) -> str:
    equal, apart = row["last_equal_step"], row["first_divergent_step"]
    match row["relation"]:
        case "identical":
            return f"identical to {other}, bit for bit"
        case "fork":
            return f"fork of {other}: equal at {equal}, apart at {apart}"
        case "shared_init":
            return f"same start as {other}, apart at {apart}"
        case "independent":
            return "independent"
    return "unknown: " + ("no comparable step with a run above" if not row["n_shared_steps"] else "too little evidence")


def _evidence(relation: Row, first: Row | None, config: Row | None) -> str:
    if relation["relation"] not in ("fork", "shared_init"):
        return ""
    parts = []
    if first:
        share = f" ({first['share']:.0%})" if first["share"] is not None else ""
        parts.append(f"in {counted(first['n'], 'tensor')}, most in {first['name']}{share}")
    if config:
        parts.append(f"config: {', '.join(config['keys'][:3])}" + ", …" * (len(config["keys"]) > 3))
    return "; ".join(parts)

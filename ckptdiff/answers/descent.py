"""How each run relates to those listed above it. A parent is listed above the runs that come from it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ckptdiff.answers.answer import Answer, Table
from ckptdiff.derive.session import Row, Session
from ckptdiff.records import is_base_run
from ckptdiff.sorting import natural
from ckptdiff.wording import counted, percent, some

CLOSENESS = ("identical", "fork", "descendant", "shared_init", "related", "independent", "unknown")

RUNS = """
select run, cohort, seed, n_checkpoints, first_step, last_step, stands_alone,
    any_value(loss) filter (step = last_step) as loss,
    any_value(loss_name) filter (step = last_step) as loss_name, bool_and(complete) as complete
from runs inner join checkpoints using (run) group by all"""
# For each of `$runs`: its closest relation to one before it, or to any other if it stands alone.
CLOSEST = """
with places as (select unnest($runs) as run, generate_subscripts($runs, 1) as place),
both_ways as (select unnest([run_a, run_b]) as run, unnest([run_b, run_a]) as other, * from relations),
sides as (
    select both_ways.*, theirs.place, unnest(if(theirs.place < ours.place, [true, false], [false])) as is_above
    from both_ways inner join places as ours using (run) inner join places as theirs on theirs.run = other
)
select *, count(*) over whose as n, count(*) filter (relation = 'unknown') over whose as n_unknown
from sides where is_above or run in (select run from runs where stands_alone)
window whose as (partition by run, is_above)
qualify row_number() over (
    whose order by list_position($closeness, relation), if(is_above, -coalesce(last_equal_step, 0), 0), place
) = 1"""
EVIDENCE = """
with chosen as (select unnest($a::varchar[]) as run_a, unnest($b::varchar[]) as run_b)
from chosen
left join (
    select run_a, run_b, any_value(step) as step, count(*) as n, arg_min(name, rank) as name,
        arg_min(share, rank) as share
    from first_differences semi join chosen using (run_a, run_b) group by all
) using (run_a, run_b)
left join (
    select run_a, run_b, list(key order by is_incidental, key) as keys
    from config_diffs semi join chosen using (run_a, run_b) where not is_incidental or key ilike '%seed%' group by all
) using (run_a, run_b)"""


class Run(NamedTuple):
    run: str
    cohort: str
    seed: int | None
    n_checkpoints: int
    first_step: int
    last_step: int
    stands_alone: bool  # a finished model, whose files do not show what came before it
    loss: float | None  # at its last checkpoint
    loss_name: str | None
    complete: bool  # false if any checkpoint was only scanned with --only
    relation: str = ""  # in words, its closest to a run before it
    evidence: str = ""

    @property
    def interest(self) -> int:
        """Which runs a crowded screen shows. In a sweep, many have one start, since they have one seed."""
        return 0 if self.relation in ("", "independent") else 1 if "same start as" in self.relation else 2


@dataclass(frozen=True, slots=True, repr=False)
class Runs(Answer):
    rows: list[Run]  # each below the one that it comes from

    def sentences(self) -> list[str]:
        return [f"{counted(len(self.rows), 'run')} in {counted(len({run.cohort for run in self.rows}), 'cohort')}."]

    def table(self) -> Table:
        return Run._fields, self.rows


def related_runs(session: Session) -> list[Run]:
    lineage = {row["run"]: row for row in session.rows("from lineage")}
    origins = {run: row for run, row in lineage.items() if row["parent"]}
    unordered = session.records(Run, RUNS)
    order = sorted(unordered, key=lambda run: (_generation(run.run, origins), run.first_step, natural(run.run)))
    runs, resumes = {run.run: run for run in order}, session.grouped("run", "from resumes order by step")
    rows = session.rows(CLOSEST, {"runs": list(runs), "closeness": CLOSENESS}) if runs else []
    above, anywhere = ({row["run"]: row for row in rows if row["is_above"] == which} for which in (True, False))
    evidence = _evidence(session, [row for row in above.values() if row["relation"] in ("fork", "shared_init")])
    described = []
    for name, run in runs.items():
        words, parts = "", []
        if folders := [row["folder"] for row in resumes[name] if not row["is_branch"]]:
            parts.append(f"resumed in {some(folders)}")
        is_copy = name in above and above[name]["relation"] in ("identical", "fork")
        if branch := next((row for row in resumes[name] if row["is_branch"]), None):
            words = f"a branch of {branch['parent']}, from step {branch['parent_step']}"
        elif run.stands_alone and not is_copy:
            words = _relatives(lineage[name], anywhere.get(name))
        elif name in origins and not is_copy:
            words = _origin(origins[name])
        elif closest := above.get(name):
            words = _relation(run, runs[closest["other"]], closest)
            parts += evidence.get((closest["run_a"], closest["run_b"]), ())
        described.append(run._replace(relation=words, evidence="; ".join(parts)))
    return described


def _generation(run: str, origins: dict[str, Row]) -> int:
    line = []
    while run in origins and run not in line:
        line.append(run)
        run = origins[run]["parent"]
    return len(line)


def _origin(origin: Row) -> str:
    if is_base_run(origin["parent"]):
        return "starts from the base" if origin["is_equal"] else "probably descends from the base"
    verb = "continues" if origin["is_equal"] else "probably descends from"
    return f"{verb} {origin['parent']} at step {origin['parent_step']}"


def _relatives(lineage: Row, closest: Row | None) -> str:
    """Of a finished model, wherever they are listed."""
    parts = [_origin(lineage)] if lineage["parent"] else []
    if lineage["base_rel_l2"] and math.isfinite(lineage["base_rel_l2"]):
        is_said = is_base_run(lineage["parent"] or "")
        far = percent(lineage["base_rel_l2"])
        parts = [f"{parts[0]}, {far} away"] if is_said else [*parts, f"{far} from the base"]
    if lineage["nearest"] and lineage["nearest"] != lineage["parent"]:
        apart = f"{percent(gap)} apart" if (gap := lineage["nearest_rel_l2"]) else "equal in the weights that both have"
        parts.append(f"related to {lineage['nearest']}, {apart}")
    elif closest and not lineage["parent"]:
        words = {
            "descendant": f"an ancestor of {closest['other']}",
            "independent": _independent(closest),
            "unknown": "unknown: no other run could be compared with it",
        }
        parts.append(words.get(closest["relation"], f"related to {closest['other']}"))
    return "; ".join(parts)


def _relation(run: Run, other: Run, closest: Row) -> str:
    name, equal, apart = other.run, closest["last_equal_step"], closest["first_divergent_step"]
    match closest["relation"]:
        case "identical" if equal == run.last_step == other.last_step:
            return f"identical to {name}, bit for bit"
        case "identical":
            return f"identical to {name} up to step {equal}"
        case "fork":
            return f"fork of {name}: equal at step {equal}, apart at {apart}"
        case "descendant":
            return f"an ancestor of {name}"
        case "shared_init" if equal == 0:
            return f"same start as {name}, apart at step {apart}"
        case "shared_init":
            return f"probably the same start as {name}, apart by step {apart}"
        case "related":
            return f"related to {name}"
        case "independent":
            return _independent(closest)
    if equal is not None:
        return f"unknown: equal to {name} at step {equal}, and no later step shows more"
    return "unknown: " + ("too little evidence" if closest["n_shared_steps"] else "no comparable step with a run above")


def _independent(closest: Row) -> str:
    if n_unknown := closest["n_unknown"]:
        return f"independent of {counted(closest['n'] - n_unknown, 'run')}, unknown for {n_unknown}"
    return "independent"


def _evidence(session: Session, pairs: list[Row]) -> dict[tuple[str, str], list[str]]:
    """Of runs that part: where their weights first differ, and in which settings."""
    sides = {side: [pair[f"run_{side}"] for pair in sorted(pairs, key=lambda row: row["run"])] for side in "ab"}
    found: dict[tuple[str, str], list[str]] = {}
    for row in session.rows(EVIDENCE, sides) if pairs else ():
        found[row["run_a"], row["run_b"]] = parts = []
        if row["n"]:
            share = f" ({row['share']:.0%})" if row["share"] is not None else ""
            most = f"most in {row['name']}{share}"
            parts.append(f"at step {row['step']}, differs in {counted(row['n'], 'tensor')}, {most}")
        if row["keys"]:
            parts.append(f"config: {', '.join(row['keys'][:3])}" + (", …" if row["keys"][3:] else ""))
    return found

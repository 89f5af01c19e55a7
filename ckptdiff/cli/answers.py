"""`summary`, `check` and `cohorts`."""

import sys
from itertools import groupby
from typing import Any

import click

from ckptdiff.cli import options as shared
from ckptdiff.cli.output import print_records, say, warn, width
from ckptdiff.errors import CkptdiffError
from ckptdiff.report.text import counted, table, wrapped

RUN_COLUMNS = (
    "run",
    "cohort",
    "seed",
    "n_checkpoints",
    "first_step",
    "last_step",
    "loss",
    "relation",
    "evidence",
    "loss_name",
)
FINDING_COLUMNS = ("kind", "severity", "run", "step", "name", "message", "is_accepted")
COHORT_COLUMNS = (
    *("cohort_a", "cohort_b", "step", "name", "metric", "n_a", "n_b"),
    *("mean_a", "mean_b", "spread", "effect", "verdict", "is_estimate"),
)
COHORTS = """
from cohort_diffs where metric = $metric and step = coalesce($step, step)
qualify rank() over (partition by cohort_a, cohort_b order by least(n_a, n_b) desc, step desc) = 1
order by cohort_a, cohort_b, name = '*' desc, abs(effect) desc nulls last, name"""


@click.command()
@shared.together(shared.store, shared.judging, shared.form)
def summary(
    store: str | None, thresholds: dict[str, float], accept: tuple[str, ...], rules: str | None, form: str
) -> None:
    """Say how the runs relate and what went wrong, on one screen.

    \b
    Example:
      ckptdiff scan runs/ && ckptdiff summary
    """
    from ckptdiff.report.answers import answers_of
    from ckptdiff.report.diagnosis import Policy
    from ckptdiff.report.summary import summary_lines
    from ckptdiff.store.query import session

    with session(store, thresholds) as opened:
        answers = answers_of(opened, Policy.read(accept, rules))
    if form == "table":
        say(summary_lines(answers, width()), answers.diagnosis.colour)
    else:
        print_records(RUN_COLUMNS, answers.runs, form)


@click.command()
@click.option(
    "--fail-on", type=shared.SEVERITY, default="warning", help="The mildest finding that fails. [default: warning]"
)
@shared.together(shared.store, shared.judging, shared.form)
def check(
    fail_on: str, store: str | None, thresholds: dict[str, float], accept: tuple[str, ...], rules: str | None, form: str
) -> None:
    """List every finding, and exit 1 on a warning or an error.

    It looks for NaN, lost or misplaced weights, resumes that went wrong, stuck tensors, outlier runs and more.
    It ends with the checks that the files did not allow.

    \b
    Examples:
      ckptdiff scan runs/ && ckptdiff check --set spike_factor=3
      ckptdiff check --accept optimizer_reset:seed2:4000 --rules our_rules/
    """
    from ckptdiff.report.diagnosis import Policy, diagnose
    from ckptdiff.report.summary import check_lines
    from ckptdiff.store.query import session

    with session(store, thresholds) as opened:
        diagnosis = diagnose(opened, Policy.read(accept, rules))
    if form == "table":
        say(check_lines(diagnosis, fail_on, width()), "red" if diagnosis.fails(fail_on) else diagnosis.colour)
    else:
        print_records(FINDING_COLUMNS, diagnosis.rows, form)
        if diagnosis.n_runs:
            warn(f"{diagnosis.outcome(fail_on)} {diagnosis.coverage.count} See: ckptdiff sql 'from coverage'")
    if not diagnosis.n_runs:
        warn(diagnosis.verdict)
    if diagnosis.n_problems:
        warn(f"{counted(diagnosis.n_problems, 'problem')}. See: ckptdiff sql 'from problems'")
    sys.exit(diagnosis.fails(fail_on))


@click.command()
@click.option(
    "--metric",
    type=shared.choice("drift", "l2", "update_rms", "exp_avg_sq_mean"),
    default="drift",
    help="What to compare for each tensor. [default: drift]",
)
@click.option("--step", metavar="N", type=int, help="When. [default: the last step that most seeds saved]")
@click.option("--top", metavar="K", type=click.IntRange(1), default=12, help="How many tensors the table shows.")
@shared.together(shared.store, shared.thresholds, shared.form)
def cohorts(
    metric: str, step: int | None, top: int, store: str | None, thresholds: dict[str, float], form: str
) -> None:
    """Show which layers differ by more than seed noise.

    A cohort is the runs that differ only in their seed. `ckptdiff label` changes them.

    \b
    Example:
      ckptdiff scan sweep/ && ckptdiff cohorts
    """
    from ckptdiff.store.query import session

    with session(store, thresholds) as opened:
        opened.keep("model_diffs", "model_norms", "moment_totals")
        rows = opened.rows(COHORTS, {"metric": metric, "step": step})
        names = [row["cohort"] for row in opened.rows("select distinct cohort from runs")]
    if len(names) < 2:
        raise CkptdiffError(
            f"this needs two cohorts, and the store has {len(names)}. If the configs do not tell the settings "
            "apart, use `ckptdiff label --cohort REGEX` or `ckptdiff label --labels FILE.csv`."
        )
    if not rows:
        raise CkptdiffError(f"no two cohorts have {metric} at the same step. Try another --metric or --step.")
    if form != "table":
        print_records(COHORT_COLUMNS, rows, form)
        return
    for _, of_pair in groupby(rows, lambda row: (row["cohort_a"], row["cohort_b"])):
        say(_cohort_lines(list(of_pair), top), "blue")


def _cohort_lines(rows: list[dict[str, Any]], top: int) -> list[str]:
    first, tensors = rows[0], [row for row in rows if row["name"] != "*"]
    larger = [row for row in rows if row["verdict"] == "larger than seed noise"]
    verdict = f"{sum(row['name'] != '*' for row in larger)} of {len(tensors)} tensors differ by more than seed noise"
    if first["verdict"] == "too few seeds":
        verdict = "There are too few seeds to tell a difference from noise"
    sides = (
        f"A is {first['cohort_a']} ({counted(first['n_a'], 'seed')}), "
        f"B is {first['cohort_b']} ({counted(first['n_b'], 'seed')})."
    )
    lines = wrapped(f"{verdict}: {first['metric']} at step {first['step']}.", width())
    lines += wrapped(f"{sides} The effect is B - A, in seed spreads.", width(), hanging="")
    shown = [
        [
            r["name"].replace("*", "whole model"),
            r["mean_a"],
            r["mean_b"],
            r["effect"],
            "yes" if r in larger else "no",
        ]
        for r in rows[:top]
    ]
    lines += table(["name", "A", "B", "effect", "differs"], shown, digits=3)
    return lines + [f"and {len(rows) - top} more: use --top, or --format csv."] * (len(rows) > top)

"""`summary`, `check` and `timeline`."""

import sys
from typing import TYPE_CHECKING

import click

from ckptdiff.cli import options as shared
from ckptdiff.cli.output import print_records, print_rows, say, warn, width
from ckptdiff.wording import counted

if TYPE_CHECKING:
    from ckptdiff import Store


@click.command()
@click.option("--all", "everything", is_flag=True, help="Leave out no run, cohort or finding, however long that is.")
@shared.together(shared.asking, shared.judging, shared.form)
def summary(store: "Store", everything: bool, accept: tuple[str, ...], rules: str | None, form: str) -> None:
    """Say how the runs relate and what went wrong, on one screen.

    \b
    Example:
      ckptdiff scan runs/ && ckptdiff summary
    """
    from ckptdiff.render.summary import RUN_COLUMNS, colour_of, summary_lines

    found = store.summary(accept, rules)
    if form == "table":
        say(summary_lines(found, width(), everything), colour_of(found.diagnosis, has_doubt=found.n_unreproduced > 0))
    else:
        print_records(RUN_COLUMNS, found.runs, form)


@click.command()
@click.option(
    "--fail-on", type=shared.SEVERITY, default="warning", help="The mildest finding that fails. [default: warning]"
)
@shared.together(shared.asking, shared.judging, shared.form)
def check(store: "Store", fail_on: str, accept: tuple[str, ...], rules: str | None, form: str) -> None:
    """List every finding, and exit 1 on a warning, an error or a gap.

    It looks for NaN, lost or misplaced weights, resumes that went wrong, stuck tensors, outlier runs and more.
    A gap is what was not measured: a checkpoint that cannot be read, a scan that did not finish, an empty root.
    It ends with the checks that the files did not allow.

    \b
    Examples:
      ckptdiff scan runs/ && ckptdiff check --set spike_factor=3
      ckptdiff check --accept optimizer_reset:seed2:4000 --rules our_rules/
    """

    from ckptdiff.render.summary import check_lines, colour_of

    diagnosis = store.findings(accept, rules)
    if form == "table":
        say(check_lines(diagnosis, fail_on, width()), "red" if diagnosis.fails(fail_on) else colour_of(diagnosis))
    else:
        print_rows(*diagnosis.table(), form)
        if diagnosis.n_runs:
            warn(f"{diagnosis.outcome(fail_on)} {diagnosis.last_scan}")
            warn(f"{diagnosis.coverage.count} See: ckptdiff sql 'from coverage'")
    if not diagnosis.n_runs:
        warn(diagnosis.verdict)
    if diagnosis.n_problems:
        warn(f"{counted(diagnosis.n_problems, 'problem')}. See: ckptdiff sql 'from problems'")
    sys.exit(int(diagnosis.fails_the_gate(fail_on)))


@click.command()
@click.argument("run", required=False)
@click.option("--metric", metavar="NAME", help="What to judge checkpoints by. [default: the loss on held-out data]")
@click.option("--best", type=shared.choice("min", "max"), help="Which way is better. [default: as its name says]")
@shared.together(shared.asking, shared.form)
def timeline(store: "Store", run: str | None, metric: str | None, best: str | None, form: str) -> None:
    """Tell one run's story, and name its best checkpoint.

    RUN may be left out if the store has only one.

    Each line is a stretch of checkpoints. `moved` is how far the weights went in it, and `moved/lr` that over the sum
    of the learning rate at its steps. `changed` is the share of the elements that one interval changed. An event
    stands before the stretch in which it happened.

    \b
    Example:
      ckptdiff timeline seed1 --metric eval_accuracy
    """
    from ckptdiff.render.timeline import timeline_lines

    found = store.timeline(run, metric, best)
    if form == "table":
        say(timeline_lines(found, width()), "blue")
    else:
        print_rows(*found.table(), form)
        for sentence in found.verdict:
            warn(sentence)

"""`seeds` and `cohorts`."""

from typing import TYPE_CHECKING

import click

from ckptdiff.cli import options as shared
from ckptdiff.cli.output import print_records, print_rows, say, warn, width
from ckptdiff.errors import CkptdiffError
from ckptdiff.render.markup import MARKUPS, notes_in
from ckptdiff.render.text import wrapped

if TYPE_CHECKING:
    from ckptdiff import Store
    from ckptdiff.answers.seeds.cohorts import CohortComparisons

METRICS = "a logged metric, or drift, l2, update_rms or exp_avg_sq_mean"
step_option = click.option("--step", metavar="N", type=int, help="When. [default: the last step that most seeds have]")


@click.command()
@shared.repeating("--metric", "metrics", metavar="NAME", meaning=f"A column: {METRICS}, or cka.")
@step_option
@shared.together(shared.asking, shared.form)
def seeds(store: "Store", metrics: tuple[str, ...], step: int | None, form: str) -> None:
    """Make the table for a paper: a row for each cohort.

    With no --metric it has the main logged metrics, and drift. Below it stand each cohort's oddest seed, and the
    statistics of the weights and the optimizer that go with the metric.

    \b
    Examples:
      ckptdiff scan sweep/ && ckptdiff seeds
      ckptdiff seeds --metric eval_loss --format latex > table.tex
    """
    from ckptdiff.render.seeds import caption, to_read

    table = store.seeds(metrics, step)
    notes = [caption(table), *table.remarks]
    if form == "table":
        print_rows(*to_read(table), form)
        say(["", *(line for note in notes for line in wrapped(note, width()))])
    elif form in MARKUPS:
        print_rows(*to_read(table), form)
        say(notes_in(form, notes))
    else:
        print_rows(*table.table(), form)
        for remark in table.remarks:
            warn(remark)


@click.command()
@click.option(
    "--metric", metavar="NAME", help=f"What to compare: {METRICS}. [default: the main metric; for pairs, drift]"
)
@step_option
@click.option(
    "--by",
    type=shared.choice("setting", "pair", "layer", "family", "tensor"),
    help="Rank the settings, or test each pair of them: as a whole, or only in these parts. "
    "[default: setting; with --format, pair]",
)
@click.option("--top", metavar="K", type=click.IntRange(1), default=12, help="How many settings or tensors to show.")
@shared.together(shared.asking, shared.form)
def cohorts(store: "Store", metric: str | None, step: int | None, by: str | None, top: int, form: str) -> None:
    """Say which setting is best, and by more than seed noise or not.

    A cohort is the runs of one setting, which differ only in their seed. `ckptdiff label` changes them.

    \b
    Examples:
      ckptdiff scan sweep/ && ckptdiff cohorts
      ckptdiff cohorts --metric eval_accuracy --by setting --format csv
      ckptdiff cohorts --by pair
    """
    from ckptdiff.render.cohorts import ranking_lines

    if form == "table" and by in (None, "setting"):
        say(ranking_lines(store.cohorts(metric, step), top, width()), "blue")
    elif by == "setting":
        print_rows(*(ranking := store.cohorts(metric, step)).table(), form)
        warn("\n".join(ranking.sentences()))
    else:
        _print_pairs(store.cohort_pairs(metric or "drift", step), None if by == "pair" else by, top, form)


def _print_pairs(found: "CohortComparisons", level: str | None, top: int, form: str) -> None:
    from ckptdiff.render.cohorts import COHORT_COLUMNS, comparison_lines

    if level and not any(each.at(level) for each in found.pairs):
        raise CkptdiffError(f"no {level} has a {found.metric} of its own. Leave out --by.")
    if form == "table":
        most = {level: top} if level else {"layer": (top + 2) // 3, "family": (top + 2) // 3, "tensor": top}
        for index, comparison in enumerate(found.pairs):
            say([""] if index else [])
            say(comparison_lines(comparison, most, width()), "blue")
    else:
        rows = (row for each in found.pairs for row in (*each.at("model"), *each.at(level or "tensor")))
        print_records(COHORT_COLUMNS, rows, form)
    for caution in found.cautions:
        warn(caution)

"""`timeline`."""

import click

from ckptdiff.cli import options as shared
from ckptdiff.cli.output import print_rows, say, warn, width


@click.command()
@click.argument("run")
@click.option("--metric", metavar="NAME", help="What to judge checkpoints by. [default: the loss on held-out data]")
@click.option("--best", type=shared.choice("min", "max"), help="Which way is better. [default: as its name says]")
@shared.together(shared.store, shared.thresholds, shared.form)
def timeline(
    run: str, metric: str | None, best: str | None, store: str | None, thresholds: dict[str, float], form: str
) -> None:
    """Tell one run's story, and name its best checkpoint.

    Each line is a stretch of checkpoints. `moved` is how far the weights went in it, and `moved/lr` that over the sum
    of the learning rate at its steps. An event stands before the stretch in which it happened.

    \b
    Example:
      ckptdiff timeline seed1 --metric eval_accuracy
    """
    from ckptdiff.report.timeline.story import story_lines, story_of, story_rows
    from ckptdiff.store.query import session

    with session(store, thresholds) as opened:
        story = story_of(opened, run, metric, best)
    if form == "table":
        say(story_lines(story, width()), "blue")
    else:
        print_rows(*story_rows(story), form)
        for sentence in story.ending:
            warn(sentence)

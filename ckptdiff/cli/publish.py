"""`report`, `plot` and `export`: the commands that write files for others."""

from pathlib import Path

import click

from ckptdiff.cli import options as shared
from ckptdiff.cli.output import say
from ckptdiff.report.text import counted, safe

OUT = click.Path(path_type=Path, readable=False)


@click.command()
@click.option(
    "--out", metavar="FILE.html", type=OUT, default="report.html", help="Where to write it. [default: report.html]"
)
@shared.together(shared.store, shared.judging)
def report(
    out: Path, store: str | None, thresholds: dict[str, float], accept: tuple[str, ...], rules: str | None
) -> None:
    """Write the answers and charts as one offline HTML file.

    \b
    Example:
      ckptdiff report --out report.html
    """
    from ckptdiff.report.answers import answers_of
    from ckptdiff.report.diagnosis import Policy
    from ckptdiff.report.html import REPORT_FORMATS, write_report
    from ckptdiff.report.render import check_suffix
    from ckptdiff.store.query import session

    check_suffix(out, REPORT_FORMATS)
    with session(store, thresholds) as opened:
        write_report(opened, answers_of(opened, Policy.read(accept, rules)), out)
    say([safe(f"Wrote {out}")])


@click.command()
@click.argument(
    "kind",
    metavar="KIND",
    type=shared.choice(
        "divergence", "moments", "drift", "layers", "spread", "map", "gradients", "loss", "lr", "metric"
    ),
)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--out", metavar="FILE", type=OUT, required=True, help="A .png, .svg, .pdf or .html file.")
@shared.repeating(
    "--group", "groups", metavar="SEL", meaning="Panels for these tensors, in divergence, drift, layers and spread."
)
@shared.repeating("--run", "runs", metavar="RUN", meaning="Only this run.")
@click.option("--sum", "summed", is_flag=True, help="In divergence: sum by tensor, instead of one vector.")
@shared.store
def plot(
    kind: str,
    names: tuple[str, ...],
    out: Path,
    groups: tuple[str, ...],
    runs: tuple[str, ...],
    summed: bool,
    store: str | None,
) -> None:
    """Draw a figure as PNG, SVG, PDF or HTML.

    KIND is divergence, moments, drift, layers, spread, map, gradients, loss, lr, or metric with the NAME of
    each logged metric to draw.

    \b
    Examples:
      ckptdiff plot divergence --group mlp --group attn --out divergence.svg
      ckptdiff plot metric eval_loss --out eval_loss.pdf
    """
    from ckptdiff.report.figures import Figures, Request
    from ckptdiff.report.render import PLOT_FORMATS, check_suffix, write_plot
    from ckptdiff.store.query import session

    check_suffix(out, PLOT_FORMATS)
    with session(store) as opened:
        write_plot(kind, Figures(opened).panels(kind, Request(groups, runs, summed, metrics=names)), out)
    say([safe(f"Wrote {out}")])


@click.command()
@click.option("--tensorboard", metavar="DIR", type=OUT, required=True, help="Where to write a folder for each run.")
@shared.store
def export(tensorboard: Path, store: str | None) -> None:
    """Write the store's curves for TensorBoard.

    \b
    Example:
      ckptdiff export --tensorboard logs/ && tensorboard --logdir logs/
    """
    from ckptdiff.report.tensorboard import export_tensorboard
    from ckptdiff.store.query import session

    with session(store) as opened:
        say([safe(f"Wrote the curves of {counted(export_tensorboard(opened, tensorboard), 'run')} to {tensorboard}")])

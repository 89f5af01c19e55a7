"""`report`, `plot` and `export`: the commands that write files for others."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ckptdiff.cli import options as shared
from ckptdiff.cli.config import Config
from ckptdiff.cli.output import say
from ckptdiff.report.text import counted, safe

Kind = Literal["divergence", "moments", "drift", "layers", "spread", "map", "gradients", "loss"]


def report(
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="Where to write it.")] = Path("report.html"),
    store: shared.Store = None,
    set_: shared.Thresholds = None,
    config: Config = None,
) -> None:
    """Write the answers and charts as one HTML file that works offline.

    \b
    Example:
      ckptdiff report --out report.html
    """
    from ckptdiff.report.html import write_report
    from ckptdiff.report.render import check_suffix
    from ckptdiff.store.query import session

    check_suffix(out, (".html", ".htm"))
    with session(store, shared.thresholds_of(set_)) as opened:
        write_report(opened, out)
    say([safe(f"Wrote {out}")])


def plot(
    kind: Annotated[Kind, typer.Argument(help="What to draw.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .svg, .pdf or .html file.")],
    groups: Annotated[
        list[str] | None,
        typer.Option(
            "--group",
            metavar="SEL",
            help="Panels for these tensors, in divergence, drift, layers and spread. May repeat.",
        ),
    ] = None,
    runs: Annotated[
        list[str] | None, typer.Option("--run", metavar="RUN", help="Only this run. May repeat.")
    ] = None,
    summed: Annotated[
        bool, typer.Option("--sum", help="In divergence: sum by tensor, instead of one vector.")
    ] = False,
    store: shared.Store = None,
    config: Config = None,
) -> None:
    """Draw a figure as PNG, SVG, PDF or HTML.

    \b
    Example:
      ckptdiff plot divergence --group mlp --group attn --out divergence.svg
    """
    from ckptdiff.report.figures import Figures, Request
    from ckptdiff.report.render import PLOT_FORMATS, check_suffix, write_plot
    from ckptdiff.store.query import session

    check_suffix(out, PLOT_FORMATS)
    with session(store) as opened:
        write_plot(kind, Figures(opened).panels(kind, Request(groups or (), runs or (), summed)), out)
    say([safe(f"Wrote {out}")])


def export(
    tensorboard: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write a folder of events for each run.")
    ],
    store: shared.Store = None,
    config: Config = None,
) -> None:
    """Write the store's curves for TensorBoard.

    \b
    Example:
      ckptdiff export --tensorboard logs/ && tensorboard --logdir logs/
    """
    from ckptdiff.report.tensorboard import export_tensorboard
    from ckptdiff.store.query import session

    with session(store) as opened:
        say(
            [
                safe(
                    f"Wrote the curves of {counted(export_tensorboard(opened, tensorboard), 'run')} to {tensorboard}"
                )
            ]
        )

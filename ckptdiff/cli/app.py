"""The commands, in the order in which `--help` lists them."""

from typing import Annotated

import typer

from ckptdiff.cli import answers, compare, demo, gradients, labels, publish, query, scan
from ckptdiff.cli.config import Config

SETTINGS = {"help_option_names": ["-h", "--help"]}

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False, context_settings=SETTINGS
)
flow = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Scan as a Prefect flow, once or on a schedule."
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"ckptdiff {version('ckptdiff')}")
        raise typer.Exit


@app.callback()
def _(
    config: Config = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Compare training checkpoints across runs and seeds.

    \b
    Start with:
      ckptdiff scan runs/     measure every checkpoint under a folder
      ckptdiff summary        see how the runs relate, and what went wrong
    """


for command in (
    *(scan.scan, answers.summary, answers.check, answers.cohorts, compare.diff, compare.inspect, query.sql),
    *(publish.report, publish.plot, publish.export, labels.label, labels.forget, gradients.grads, demo.demo),
):
    app.command()(command)
app.command(context_settings={"allow_interspersed_args": False})(gradients.run)
flow.command("run")(scan.flow_run)
flow.command("serve")(scan.flow_serve)
app.add_typer(flow, name="flow")

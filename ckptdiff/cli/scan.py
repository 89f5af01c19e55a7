"""`scan`, `flow run` and `flow serve`: one job, with one set of options."""

import importlib
import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ckptdiff.cli import options as shared
from ckptdiff.cli.config import Config
from ckptdiff.cli.output import say, warn, width
from ckptdiff.errors import CkptdiffError
from ckptdiff.report.text import counted, size, wrapped

if TYPE_CHECKING:
    from ckptdiff.pipeline.options import ScanOptions
    from ckptdiff.pipeline.session import ScanResult

PROBLEMS_SHOWN = 3

Strict = Annotated[bool, typer.Option("--strict", help="Exit 1 if anything was left out.")]
Dask = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Measure on this Dask scheduler's workers.")
]


def _scan_options(
    roots: Annotated[list[str], typer.Argument(metavar="ROOT...", help="Folders or URLs that hold runs.")],
    store: shared.Store = None,
    only: shared.Only = None,
    slices: shared.Slices = None,
    frozen: shared.Frozen = None,
    base: Annotated[
        str | None, typer.Option(metavar="CHECKPOINT", help="Also compare every checkpoint with this one.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="The run that `--pairs baseline` compares with.")
    ] = None,
    pairs: Annotated[
        Literal["all", "baseline", "none"] | None,
        typer.Option(case_sensitive=False, help="Which runs to compare. [default: all, up to 16 runs]"),
    ] = None,
    rename: shared.Rename = None,
    param_names: shared.ParamNames = None,
    cohort: shared.Cohort = None,
    labels: shared.Labels = None,
    spectra: Annotated[
        bool,
        typer.Option("--spectra", help="Also take the singular values of each matrix and of its change."),
    ] = False,
    keep_reference: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Keep each run's first and latest weights here, for exact drift."),
    ] = None,
    device: shared.Device = "auto",
    threads: shared.Threads = None,
    unit_mb: Annotated[float, typer.Option(metavar="MB", help="The size of a unit of work.")] = 8192,
    config: Config = None,
) -> None:
    """Only its signature is used."""


def _with_scan_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command every option of a scan, gathered into its first argument."""
    common = inspect.signature(_scan_options).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def gathered(**values: Any) -> None:
        from ckptdiff.pipeline.options import ScanOptions

        given = {name: values.pop(name) for name in common}
        command(
            ScanOptions(
                **{name: value for name, value in given.items() if value is not None and name != "config"}
            ),
            **values,
        )

    parameters = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in (*own, *common.values())]
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {p.name: p.annotation for p in parameters}
    return gathered


@_with_scan_options
def scan(options: "ScanOptions", strict: Strict = False) -> None:
    """Measure the checkpoints that are new under a folder.

    \b
    Examples:
      ckptdiff scan runs/
      ckptdiff scan finetunes/ --base pretrained/ --frozen 'encoder.*'
    """
    from ckptdiff.pipeline.scanning import run_scan

    conclude(run_scan(options), strict)


@_with_scan_options
def flow_run(options: "ScanOptions", strict: Strict = False, dask: Dask = None) -> None:
    """Scan once, as a Prefect flow.

    It starts a temporary server unless PREFECT_API_URL names one.

    \b
    Example:
      ckptdiff flow run runs/ --dask tcp://scheduler:8786
    """
    conclude(flows().run_once(options, dask, strict), strict)


@_with_scan_options
def flow_serve(
    options: "ScanOptions",
    cron: Annotated[str, typer.Option(metavar="EXPR", help="When to scan, in UTC.")],
    name: Annotated[str, typer.Option(help="The deployment's name.")] = "scheduled",
    strict: Strict = False,
    dask: Dask = None,
) -> None:
    """Scan on a schedule, until stopped.

    It needs the Prefect server that PREFECT_API_URL names.

    \b
    Example:
      ckptdiff flow serve runs/ --cron '0 3 * * *'
    """
    flows().serve(options, cron, name, dask, strict)


def flows() -> Any:
    # `flows/` is mapped into the package when it is installed, where static tools do not see it.
    return importlib.import_module("ckptdiff.flows.launch")


def conclude(result: "ScanResult", strict: bool) -> None:
    held = f"{counted(result.n_checkpoints, 'checkpoint')} of {counted(result.n_runs, 'run')}"
    done = "Nothing is new."
    if result.n_measured or result.n_pairs:
        done = f"Measured {counted(result.n_measured, 'checkpoint')} and {counted(result.n_pairs, 'pair')} ({size(result.bytes_read)} read)."
    say(wrapped(f"{done} The store has {held}.", width()))
    if result.problems:
        warn(f"{counted(len(result.problems), 'problem')}; `ckptdiff sql 'from problems'` lists all:")
        for problem in result.problems[:PROBLEMS_SHOWN]:
            warn(f"- {problem}")
    if result.failed_units:
        raise CkptdiffError(
            f"{counted(result.failed_units, 'unit')} of work failed. The rest is stored; scan again."
        )
    if not result.n_checkpoints:
        raise CkptdiffError("no checkpoint could be measured.")
    if strict and result.problems:
        raise typer.Exit(1)

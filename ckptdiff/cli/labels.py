"""`label` and `forget`: change a store without reading a checkpoint."""

from typing import Annotated

import typer

from ckptdiff.cli import options as shared
from ckptdiff.cli.config import Config
from ckptdiff.cli.output import print_rows, say
from ckptdiff.errors import CkptdiffError
from ckptdiff.report.text import safe


def label(
    cohort: shared.Cohort = None,
    labels: shared.Labels = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Go back to the cohorts that the configs give.")
    ] = False,
    store: shared.Store = None,
    form: shared.Format = "table",
    config: Config = None,
) -> None:
    """Say which runs are seeds of one setting, and show the cohorts.

    \b
    Examples:
      ckptdiff label --cohort 'lr[^_]+'
      ckptdiff label --labels cohorts.csv
    """
    from ckptdiff.pipeline.labels import relabel
    from ckptdiff.store.query import session

    if reset and (cohort or labels):
        raise CkptdiffError("give either --reset or new labels, not both.")
    if reset or cohort or labels:
        relabel(store, cohort, labels)
    with session(store) as opened:
        print_rows(*opened.table("select run, cohort, seed from runs order by cohort, run"), form)


def forget(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="As `summary` names them.")],
    store: shared.Store = None,
    config: Config = None,
) -> None:
    """Remove runs from the store. Their checkpoints are not touched.

    \b
    Example:
      ckptdiff forget seed3
    """
    from ckptdiff.store.forget import forget as forget_runs
    from ckptdiff.store.manifest import store_volume

    forget_runs(store_volume(store), runs)
    say([safe(f"Forgot {', '.join(runs)}.")])

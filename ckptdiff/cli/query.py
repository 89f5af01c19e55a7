"""`sql`."""

import sys
from typing import Annotated

import typer

from ckptdiff.cli import options as shared
from ckptdiff.cli.config import Config
from ckptdiff.cli.output import print_rows, say, width
from ckptdiff.errors import CkptdiffError
from ckptdiff.report.text import wrapped
from ckptdiff.typed import read_typed


def sql(
    query: Annotated[
        str | None,
        typer.Argument(metavar="[QUERY]", help="DuckDB SQL, or a view's name to see what it means."),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(
            "-f", "--file", metavar="FILE", help="Read the query from a file, or - for standard input."
        ),
    ] = None,
    store: shared.Store = None,
    set_: shared.Thresholds = None,
    form: shared.Format = "table",
    config: Config = None,
) -> None:
    """Query the store, or list its views and columns.

    \b
    Examples:
      ckptdiff sql
      ckptdiff sql "from divergence_by('mlp.c_fc.weight') order by step"
      ckptdiff sql "from seed_spread" --format csv > spread.csv
    """
    from ckptdiff.store.views import definitions

    if query is not None and file is not None:
        raise CkptdiffError("give either a query or --file, not both.")
    if file is not None:
        query = sys.stdin.read() if file == "-" else read_typed(file, "--file")
    views = [view for view in definitions().values() if view.is_public and query in (None, view.name)]
    if query is not None and not views:
        from ckptdiff.store.query import session

        with session(store, shared.thresholds_of(set_)) as opened:
            print_rows(*opened.table(query), form)
    elif form != "table":
        rows = [(view.name, *column, view.meaning) for view in views for column in view.columns.items()]
        print_rows(("view", "column", "meaning", "view_meaning"), rows, form)
    else:
        for view in views:
            columns = (
                line
                for names, meaning in view.column_groups
                for line in wrapped(f"{names}: {meaning}", width(), "    ")
            )
            say([view.signature, *wrapped(view.meaning, width(), "  ", ""), *columns, ""], "blue")

"""Options that several commands share."""

from typing import Annotated, Literal

import typer

from ckptdiff.errors import CkptdiffError

Format = Annotated[
    Literal["table", "csv", "json"], typer.Option("--format", case_sensitive=False, help="How to print rows.")
]
Store = Annotated[
    str | None,
    typer.Option("--store", metavar="DIR", help="The store. [default: $CKPTDIFF_STORE, or ./ckptdiff-store]"),
]
Only = Annotated[
    list[str] | None,
    typer.Option(
        "--only", metavar="SEL", help="Read only these tensors: a substring or glob of names. May repeat."
    ),
]
Slices = Annotated[
    list[str] | None,
    typer.Option(
        "--slice", metavar="SEL", help="Also measure a slice, as 'proj.weight[:, 36:]'. May repeat."
    ),
]
Frozen = Annotated[
    list[str] | None,
    typer.Option("--frozen", metavar="SEL", help="Tensors or slices that must not change. May repeat."),
]
Rename = Annotated[
    list[str] | None,
    typer.Option(
        "--rename",
        metavar="PATTERN=REPLACEMENT",
        help="Rewrite tensor names by a regular expression. May repeat.",
    ),
]
ParamNames = Annotated[
    str | None,
    typer.Option(
        "--param-names",
        metavar="FILE",
        help="The parameters' names in the optimizer's order, one on each line.",
    ),
]
Cohort = Annotated[
    str | None,
    typer.Option("--cohort", metavar="REGEX", help="A run's cohort is what this matches in its name."),
]
Labels = Annotated[
    str | None,
    typer.Option("--labels", metavar="FILE", help="A CSV with the columns run and cohort, and perhaps seed."),
]
Device = Annotated[str, typer.Option("--device", metavar="auto|cpu|cuda[:N]", help="Where to compute.")]
Threads = Annotated[
    int | None,
    typer.Option("--threads", metavar="N", min=1, help="Reader threads. [default: one for each core]"),
]
Thresholds = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="Change a threshold of the `thresholds` view. May repeat."
    ),
]


def thresholds_of(settings: list[str] | None) -> dict[str, float]:
    thresholds = {}
    for setting in settings or ():
        name, _, value = setting.partition("=")
        try:
            thresholds[name.strip().lower().replace("-", "_")] = float(value)
        except ValueError as error:
            raise CkptdiffError(f"--set {setting} is not NAME=NUMBER, as in spike_factor=3.") from error
    return thresholds

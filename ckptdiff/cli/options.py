"""Options that several commands share."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import click

from ckptdiff.errors import CkptdiffError
from ckptdiff.options import FlowOptions, Option, ScanOptions, declared

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(readable=False)  # for the shell's completion; the commands give the errors


def choice(*values: str) -> "click.Choice[str]":
    return click.Choice(values, case_sensitive=False)


def repeating(*names: str, metavar: str, meaning: str) -> Callable[[Command], Command]:
    return click.option(*names, metavar=metavar, multiple=True, help=f"{meaning} May repeat.")


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _thresholds(_context: click.Context, _option: click.Parameter, settings: tuple[str, ...]) -> dict[str, float]:
    thresholds = {}
    for setting in settings:
        name, _, value = setting.partition("=")
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if math.isnan(number):
            raise CkptdiffError(f"--set {setting} is not NAME=NUMBER, as in spike_factor=3.")
        thresholds[name.strip().lower().replace("-", "_")] = number
    return thresholds


form = click.option(
    "--format",
    "form",
    type=choice("table", "csv", "json", "markdown", "latex"),
    default="table",
    help="How to print rows.",
)
adapters_base = click.option(
    "--base", metavar="MODEL", type=PATH, help="An adapter's base. [default: as its config says]"
)
SEVERITY = choice(*declared(FlowOptions)["fail_on"].choices)


def flags(*names: str) -> Callable[[Any], Any]:
    """Those options of a scan or a flow."""
    return together(*(_flag((declared(ScanOptions) | declared(FlowOptions))[name]) for name in names))


def _flag(option: Option) -> Callable[[Any], Any]:
    kind = choice(*option.choices) if option.choices else PATH if option.is_path else option.kind
    more: dict[str, Any] = {"type": kind, **({"multiple": True} if option.repeats else {"default": option.default})}
    if option.kind is bool:
        more = {"is_flag": True}
    elif option.name == "thresholds":
        more = {"multiple": True, "callback": _thresholds}
    meaning = f"{option.help} May repeat." if "multiple" in more else option.help
    more |= {"metavar": option.metavar, "help": meaning, "hidden": option.is_hidden}
    return click.option(f"--{option.flag}", option.name, **more)


def asking(command: Callable[..., None]) -> Any:
    """Adds --store and --set, and gives the command the opened store as `store`."""

    @store
    @thresholds
    @wraps(command)
    def with_store(store: str | None, thresholds: dict[str, float], **options: Any) -> None:
        from ckptdiff.api import Store

        command(store=Store(store, thresholds), **options)

    return with_store


store, thresholds, rename, device = flags("store"), flags("thresholds"), flags("rename"), flags("device")
judging = flags("accept", "rules")
selection = flags("only", "slices", "frozen")
naming = flags("rename", "param_names")
labelling = flags("cohort", "labels")
matching = flags("cka_only", "heads", "chain")
hardware = flags("device", "threads")

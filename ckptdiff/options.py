"""What a scan and a flow can be told. The flags, the keywords, the flow's form and a config's keys come from here."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cache
from typing import Any, Literal, ParamSpec, TypeVar

Location = str | os.PathLike[str]
Given = ParamSpec("Given")
Options = TypeVar("Options")
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True, kw_only=True)
class Option:
    name: str
    default: Any
    help: str
    metavar: str | None = None
    flag: str  # without its dashes
    kind: Any = str  # of one value
    choices: tuple[str, ...] = ()
    is_path: bool = False
    is_hidden: bool = False  # from `--help`
    is_remembered: bool = False  # for later scans of the same root. Never for what runs code

    @property
    def repeats(self) -> bool:
        return bool(self.default == ())

    @property
    def annotation(self) -> Any:
        one: Any = Literal[self.choices] if self.choices else self.kind
        return list[one] | None if self.repeats else one | None if self.default is None else one


def _option(default: Any, help: str, metavar: str | None = None, **more: Any) -> Any:
    return field(default=default, metadata={"help": help, "metavar": metavar, **more})


def _remembered(default: Any, help: str, metavar: str | None = None, **more: Any) -> Any:
    return _option(default, help, metavar, is_remembered=True, **more)


@dataclass(frozen=True, slots=True)
class ScanOptions:
    root: Location | Iterable[Location]
    store: Location | None = _option(
        None, "The store. [default: $CKPTDIFF_STORE, or ./ckptdiff-store]", "DIR", is_path=True
    )
    _: KW_ONLY
    only: Sequence[str] = _option((), "Read only these tensors: a substring or glob of names.", "SEL")
    slices: Sequence[str] = _remembered((), "Also measure a slice, as 'proj.weight[:, 36:]'.", "SEL", flag="slice")
    frozen: Sequence[str] = _option((), "Tensors or slices that must not change.", "SEL")
    base: Location | None = _remembered(None, "Also compare every checkpoint with this.", "CHECKPOINT", is_path=True)
    baseline: str | None = _option(None, "The run that `--pairs baseline` compares with.", "RUN")
    pairs: str | None = _remembered(
        None, "Which runs to compare. [default: all, up to 16 runs]", choices=("all", "baseline", "none")
    )
    rename: Sequence[str] = _remembered((), "Rewrite tensor names by a regular expression.", "PATTERN=REPLACEMENT")
    param_names: Location | None = _remembered(
        None, "The parameters' names in the optimizer's order, one on each line.", "FILE", is_path=True
    )
    cohort: str | None = _remembered(None, "A run's cohort is what this matches in its name.", "REGEX")
    labels: Location | None = _option(
        None, "A CSV with the columns run, cohort and perhaps seed.", "FILE", is_path=True
    )
    spectra: bool = _remembered(False, "Also take the singular values of each matrix and of its change.", kind=bool)
    keep_reference: Location | None = _remembered(
        None, "Keep each run's first and latest weights here, for exact drift.", "DIR", is_path=True
    )
    device: str = _option("auto", "Where to compute. [default: auto]", "auto|cpu|cuda[:N]")
    threads: int | None = _option(None, "Reader threads. [default: one for each core]", "N", kind=int)
    unit_mb: float = _option(8192, "The size of a unit of work. [default: 8192]", "MB", kind=float)
    exclude: Sequence[str] = _remembered((), "Leave out these files or folders, as 'data' or '*.tmp.pt'.", "GLOB")
    metrics: Location | None = _option(
        None, "Also take in this CSV or parquet table of run, step and values.", "FILE", is_path=True
    )
    evaluate: Location | None = _option(
        None, "Call this function on each model's weights, for its scores.", "FILE.py:FUNCTION", is_path=True
    )
    text: Location | None = _option(None, "Score each language model on the text in this file.", "FILE", is_path=True)
    similarity: bool = _remembered(False, "Also compare each cohort's seeds as `similar` does.", kind=bool)
    cka_only: bool = _remembered(False, "Do not match units, which takes most of the time.", kind=bool)
    heads: int | None = _remembered(None, "The attention heads in a layer, where no config says.", "N", kind=int)
    chain: bool = _remembered(False, "Vouch that each layer feeds only the next, with no group norm.", kind=bool)
    measures: Sequence[str] = _remembered(
        (), "A file of measure/matrices that has no flag of its own.", "NAME", flag="measure", is_hidden=True
    )
    without: Sequence[str] = _option((), "Turn off what an earlier scan asked for, such as base, or all.", "OPTION")

    def __post_init__(self) -> None:
        object.__setattr__(self, "root", listed(self.root))
        _take_one_for_many(self)

    @property
    def roots(self) -> list[str]:
        return listed(self.root)


@dataclass(frozen=True, slots=True, kw_only=True)
class FlowOptions:
    """What a flow does beside its scan."""

    dask: str | None = _option(None, "Measure on this Dask scheduler's workers.", "ADDRESS")
    strict: bool = _option(False, "Fail if anything was left out, beyond what a healthy training causes.", kind=bool)
    fail_on: str | None = _option(
        None, "The mildest finding that fails the run. [default: none]", choices=("error", "warning", "note")
    )
    thresholds: dict[str, float] | None = _option(
        None, "Change one of `ckptdiff sql thresholds`.", "NAME=VALUE", flag="set", kind=dict[str, float]
    )
    accept: Sequence[str] = _option((), "Let a known finding pass, though it is still shown.", "KIND[:RUN[:STEP]]")
    rules: str | None = _option(None, "Also apply the rule in each .sql file of this folder.", "DIR", is_path=True)
    report: str | None = _option(None, "Write the HTML report here after each run.", "FILE", is_path=True)

    def __post_init__(self) -> None:
        _take_one_for_many(self)


@cache
def declared(record: Any) -> dict[str, Option]:
    return {
        each.name: Option(
            name=each.name, default=each.default, **{"flag": each.name.replace("_", "-"), **each.metadata}
        )
        for each in fields(record)
        if each.metadata
    }


def split(given: Mapping[str, Any]) -> tuple[ScanOptions, FlowOptions]:
    """A flow's parameters, as its two records."""
    of_flow = {name: value for name, value in given.items() if name in declared(FlowOptions)}
    return ScanOptions(**{name: given[name] for name in given.keys() - of_flow.keys()}), FlowOptions(**of_flow)


def listed(value: Location | Iterable[Location]) -> list[str]:
    """One value where several are allowed."""
    return [os.fspath(value)] if isinstance(value, str | os.PathLike) else [os.fspath(each) for each in value]


def taking(record: Callable[Given, Options]) -> Callable[[Callable[[Options], Result]], Callable[Given, Result]]:
    """Gives a function of one record that record's fields as its parameters, for editors and for `help`."""

    def decorate(function: Callable[[Options], Result]) -> Callable[Given, Result]:
        def call(*args: Given.args, **keywords: Given.kwargs) -> Result:
            return function(record(*args, **keywords))

        signature = inspect.signature(record).replace(return_annotation=function.__annotations__["return"])
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(call, name, getattr(function, name))
        vars(call)["__signature__"] = signature
        return call

    return decorate


def _take_one_for_many(options: Any) -> None:
    for name, option in declared(options.__class__).items():
        if option.repeats:
            object.__setattr__(options, name, tuple(listed(getattr(options, name) or ())))

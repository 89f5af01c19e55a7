"""The kinds of `plot`: what draws each, which options it takes, and what it needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ckptdiff.answers.panels import curves, evidence, layers, pairs, runs, sweeps
from ckptdiff.answers.panels.panel import Panel, PlotRequest
from ckptdiff.answers.panels.source import PanelSource
from ckptdiff.errors import CkptdiffError
from ckptdiff.spelling import not_in_the_store, spelt

HAS_COHORTS_OF_SEEDS = """
select 1 < count(distinct cohort) and count(distinct cohort) < count(distinct (cohort, counts_as)) as so
from seed_groups"""


class PlotKind(NamedTuple):
    panels: Callable[[PanelSource, PlotRequest], Iterator[Panel]]
    options: str
    needs: str


KINDS = {
    "findings": PlotKind(
        evidence.findings, "--run --cohort", "a finding, and `ckptdiff check` lists none for these runs"
    ),
    "divergence": PlotKind(
        pairs.divergence,
        "--run --cohort --group --sum --by",
        "two runs of one model that saved the same step, scanned without --only",
    ),
    "pair": PlotKind(pairs.pair, "--run --group --step", "two runs with a weight of one name and shape"),
    "lineage": PlotKind(runs.lineage, "--run --cohort", "a run that copies, continues or shares a start with another"),
    "map": PlotKind(runs.run_map, "--run --cohort", "three different checkpoints of one model, scanned without --only"),
    "sweep": PlotKind(sweeps.sweep, "name --cohort --step --against", "two cohorts that have this metric"),
    "layer-sweep": PlotKind(
        sweeps.layer_sweep,
        "--cohort --group --step --against",
        "two cohorts whose runs have two checkpoints, or a --base",
    ),
    "spread": PlotKind(curves.spread, "--cohort --group", "two different seeds in one cohort that saved the same step"),
    "similarity": PlotKind(
        layers.similarity,
        "--run --cohort --group",
        "two seeds of one cohort that saved the same step, scanned with --similarity",
    ),
    "timeline": PlotKind(runs.timeline, "--run", "two checkpoints, or a log"),
    "layers": PlotKind(layers.layers, "--run --cohort --group", "a run with two checkpoints, or a --base"),
    "tensor": PlotKind(layers.tensor, "name --run --cohort", "a checkpoint of these runs that has it"),
    "drift": PlotKind(curves.drift, "--run --cohort --group --by", "a run with two checkpoints"),
    "moments": PlotKind(
        curves.moments, "--run --cohort --group --sum --by", "checkpoints with Adam's state, scanned without --only"
    ),
    "loss": PlotKind(curves.loss, "--run --cohort --by", "checkpoints that store their loss, or a log of it"),
    "lr": PlotKind(curves.lr, "--run --cohort --by", "checkpoints with an optimizer, or a log of the learning rate"),
    "metric": PlotKind(
        curves.metric, "name --run --cohort --by", "a log that has it for these runs, or scan --metrics FILE"
    ),
    "gradients": PlotKind(
        curves.gradients, "--run --cohort", "gradients in the store, from ckptdiff run or per_sample_gradients"
    ),
}


def panels_of(source: PanelSource, kind: str, request: PlotRequest) -> list[Panel]:
    if kind not in KINDS:
        raise CkptdiffError(f"there is no plot {kind}. The kinds are: {', '.join(KINDS)}.")
    _check_options(kind, request)
    source.check_runs(request.runs)
    is_of_runs = "--by" in KINDS[kind].options and kind != "divergence"
    if is_of_runs and not request.by and not request.runs and source.session.rows(HAS_COHORTS_OF_SEEDS)[0]["so"]:
        request = replace(request, by="cohort")
    request = replace(request, runs=list(dict.fromkeys([*request.runs, *_members(source, request.cohorts)])))
    if panels := filled(KINDS[kind].panels(source, request)):
        return _chosen(panels, request.keys)
    raise CkptdiffError(f"there is no {kind} to plot: that needs {KINDS[kind].needs}.")


def filled(panels: Iterator[Panel] | Sequence[Panel]) -> list[Panel]:
    return [panel for panel in panels if not panel.rows.is_empty()]


def _check_options(kind: str, request: PlotRequest) -> None:
    given = {
        "name": request.names,
        "--group": request.groups,
        "--run": request.runs,
        "--cohort": request.cohorts,
        "--step": request.step is not None,
        "--sum": request.summed,
        "--by": request.by,
        "--against": request.against,
    }
    taken = KINDS[kind].options.split()
    for option in (option for option, value in given.items() if value and option not in taken):
        others = ", ".join(name for name, other in KINDS.items() if option in other.options.split())
        raise CkptdiffError(f"plot {kind} takes no {option}, which is for {others}. It takes {', '.join(taken)}.")


def _members(source: PanelSource, cohorts: Sequence[str]) -> list[str]:
    known = [cohort for cohort in source.cohorts.values() if cohort is not None]
    for cohort in (cohort for cohort in cohorts if cohort not in known):
        raise not_in_the_store("cohort", cohort, known)
    return [run for run, cohort in source.cohorts.items() if cohort in cohorts]


def _chosen(panels: list[Panel], keys: Sequence[str]) -> list[Panel]:
    """In the order asked for, under each heading."""
    known, headings = list(dict.fromkeys(panel.key for panel in panels)), [panel.heading for panel in panels]
    for key in (key for key in keys if not spelt(key, known)):
        raise CkptdiffError(f"this plot has no panel {key}. It has: {', '.join(known)}.")
    order = [spelt(key, known) for key in keys] or list(known)
    chosen = (panel for panel in panels if panel.key in order)
    return sorted(chosen, key=lambda panel: (headings.index(panel.heading), order.index(panel.key)))

"""A line for each run, or a band for each cohort."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ckptdiff.answers.panels.panel import WHOLE_MODEL, Panel, PlotRequest
from ckptdiff.answers.panels.source import PanelSource
from ckptdiff.errors import CkptdiffError
from ckptdiff.sorting import natural
from ckptdiff.spelling import not_in_the_store
from ckptdiff.wording import safe

BAND = "mean ± one standard deviation across seeds"
MOST_BANDS = 7
LOSS_NAMES = "select distinct coalesce(loss_name, 'loss') as name from checkpoints where loss is not null"
METRIC_NAMES = "select name, list(distinct is_epoch) as counts from metrics group by name order by name"

LOSS = "select run as series, step, {} as value from checkpoints where coalesce(loss_name, 'loss') = $name"
METRIC = "select run as series, step, {} from metrics where name = $name and is_epoch = $is_epoch"
DRIFT = """select run as series, step, since_step, {} as value, is_estimate from (
    select run, step_b as step, step_a as since_step, learnt as l2, rel_learnt as rel_l2, is_estimate
    from own_diffs where kind = 'initial'
)"""
DRIFT_BY = "select run as series, step, since_step, {} as value from group_drift($group)"
MOVE = "select run as series, step, {}, is_estimate from quantity_move where name = '*'"
MOMENTS = "select run as series, step, {} as value from moment_totals"
MOMENTS_BY = "select run as series, step, {} as value from group_moments($group)"
RATES = "select run as series, step, {} as value from learning_rates"
GRADIENT_STEPS = "select run as series, step, {} as value from gradient_steps"
GRADIENTS = "select run || ': ' || name as series, run, step, {} as value from gradients"
OF_RUNS = "from ({}) where list_contains($runs, {})"
BANDS = "with of_runs as ({})\nfrom cohort_bands('of_runs')"
SPREAD = "from seed_bands('model_spread', $metric)"
SPREAD_BY = """with chosen as (from seed_spread where name in (select unnest($names)) and metric = $metric)
from seed_bands('chosen', $metric)"""
OF_COHORTS = "from ({}) where list_contains($cohorts, cohort)"

DRIFTS = {"l2": "L2 distance from the first checkpoint", "rel_l2": "relative distance from the first checkpoint"}
SUMS = {
    "exp_avg_l2_sum": "norm of Adam's first moment, summed over tensors",
    "exp_avg_sq_mean_sum": "mean of Adam's second moment, summed over tensors",
}
UPDATES = {"update_rms": "RMS of Adam's update", "eps_dominated_frac": "share of elements with √v below Adam's eps"}
SPREADS = {
    "drift": "L2 distance from the first checkpoint",
    "distance": "L2 distance between seeds",
    "l2": "L2 norm of the weights",
    "update_rms": "RMS of Adam's update",
    "exp_avg_sq_mean": "mean of Adam's second moment",
}


def loss(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    """Two kinds of loss do not share an axis."""
    for name in sorted((row["name"] for row in source.session.rows(LOSS_NAMES)), key=natural):
        yield from _curves(source, request, "at each checkpoint", LOSS, {"loss": safe(name)}, name=name)


def lr(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    return _curves(source, request, "as logged, or else as saved", RATES, {"lr": "learning rate"})


def metric(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    known = dict(source.session.tuples(METRIC_NAMES))
    if known and not request.names:
        first = next(iter(known))
        raise CkptdiffError(f"name a metric, as in: plot metric {first}. `ckptdiff sql 'from metrics'` has them.")
    for name in request.names if known else ():
        if name not in known:
            raise not_in_the_store("metric", name, known)
        for is_epoch in sorted(known[name]):
            heading, unit = ("as logged by epoch", "epoch") if is_epoch else ("as logged", "training step")
            found = _curves(source, request, heading, METRIC, {"value": safe(name)}, name=name, is_epoch=is_epoch)
            yield from (replace(panel, x_title=unit) for panel in found)


def drift(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    if not request.groups:
        yield from _curves(source, request, f"{WHOLE_MODEL}, as one vector", DRIFT, DRIFTS)
    for group in request.groups:
        yield from _curves(source, request, f"{group}, as one vector", DRIFT_BY, DRIFTS, group=source.selector(group))


def move(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    titles = {"value": "L2 distance from the previous checkpoint"}
    found = _curves(source, request, f"{WHOLE_MODEL}, as one vector", MOVE, titles)
    return (replace(panel, key="moved") for panel in found)


def moments(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    for group in request.groups or [""]:
        query, whose, text = MOMENTS_BY if group else MOMENTS, group or WHOLE_MODEL, source.selector(group)
        yield from _curves(source, request, f"{whose}, summed by tensor", query, SUMS, group=text)
        if not request.summed:
            yield from _curves(source, request, f"{whose}, as one vector", query, UPDATES, group=text)


def gradients(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    running = {"grad_norm": "L2 norm of the gradient", "snr": "running signal-to-noise ratio of the gradient"}
    yield from _curves(source, request, "at optimizer steps", GRADIENT_STEPS, running)
    sampled = {"mean_grad_norm": "L2 norm of the mean gradient", "snr": "agreement of the samples' gradients (snr)"}
    yield from _curves(source, request, "per-sample gradients", GRADIENTS, sampled, whose="run")


def spread(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    for group in request.groups or [""]:
        names, notes = sorted(source.names(group), key=natural) if group else [], []
        if len(names) > MOST_BANDS:
            count, names = len(names), names[:: (len(names) - 1) // MOST_BANDS + 1]
            notes = [f"This has {len(names)} of the {count} tensors, evenly through the depth."]
        query = SPREAD_BY if group else SPREAD
        query = OF_COHORTS.format(query) if request.cohorts else query
        for key, title in SPREADS.items():
            table = source.lines(query, metric=key, names=names, cohorts=list(request.cohorts))
            heading, follows = f"{group or WHOLE_MODEL}; {BAND}", {"cohort": "cohorts"}
            yield Panel(key=key, heading=heading, title=title, table=table, follows=follows, notes=notes)


def _curves(
    source: PanelSource,
    request: PlotRequest,
    heading: str,
    query: str,
    titles: Mapping[str, str],
    whose: str = "series",
    **values: Any,
) -> Iterator[Panel]:
    """`query` has a place for each column of `titles`. Its column `whose` has the run."""
    follows = {whose: "runs"}
    if request.runs:
        query = OF_RUNS.format(query, whose)
    if request.by == "cohort":
        query, heading, follows = BANDS.format(query), f"{heading}; {BAND}", {"cohort": "cohorts"}
    for column, title in titles.items():
        table = source.lines(query.format(column), runs=list(request.runs), **values)
        yield Panel(key=values.get("name", column), heading=heading, title=title, table=table, follows=follows)

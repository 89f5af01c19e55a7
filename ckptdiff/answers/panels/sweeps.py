"""A metric, a statistic of the weights or each layer's move, against a setting."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ckptdiff.answers.panels.curves import BAND, SPREADS
from ckptdiff.answers.panels.panel import Panel, PlotRequest
from ckptdiff.answers.panels.source import PanelSource
from ckptdiff.answers.seeds.metrics import main_metrics, metric_named
from ckptdiff.answers.seeds.samples import Sample, samples_of
from ckptdiff.answers.seeds.settings import as_numbers, swept_settings
from ckptdiff.errors import CkptdiffError
from ckptdiff.spelling import not_in_the_store, spelt
from ckptdiff.wording import safe, when

MOST_LAYERS = 12
SPAN_FOR_LOG = 8  # from the least value to the greatest
# A seed that is not finite is left out, unless all are.
MEANS = """
select {}series, x, step, if(count(number) > 0, avg(number), 'nan'::double) as value,
    avg(number) - stddev_samp(number) as low, avg(number) + stddev_samp(number) as high,
    count(number) as n_seeds, count(*) - count(number) as n_diverged
from of_seeds group by all"""
PLACES = "with places as (select unnest($places, recursive := true)),"
OF_THE_MODEL = f"""{PLACES}
of_seeds as (
    select series, x, step, if(is_diverged, null, value) as number
    from model_values inner join places using (cohort, step)
    where metric = $metric and coalesce(model_values.since_step, -1) = places.since_step){MEANS.format("")}"""
OF_LAYERS = f"""{PLACES}
chosen as (select run, step, series as line, x, is_diverged from counted inner join places using (cohort, step)),
of_seeds as (
    select moves.series as part, place, line as series, x, step,
        if(is_diverged or not isfinite(value), null, value) as number
    from layer_moves('chosen', $group) as moves inner join chosen using (run, step)
    where kind = $kind){MEANS.format("part, place, ")}"""
HAS_A_BASE = "select 1 from stored('pairs') where kind = 'base' limit 1"


def sweep(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    session = source.session
    for name in [metric_named(session, name) for name in request.names] or main_metrics(session)[:1] or ["drift"]:
        if samples := samples_of(session, name, request.step):
            places, axis = _places(source, request, samples)
            table = source.table(OF_THE_MODEL, "series, x", places=places, metric=name)
            title = safe(SPREADS.get(name, name))
            yield _with_notes(Panel(key=name, heading=_heading(samples), title=title, table=table, **axis))


def layer_sweep(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    kind, since = ("base", "the base") if source.session.rows(HAS_A_BASE) else ("initial", "the first checkpoint")
    if not (samples := samples_of(source.session, "l2", request.step)):
        return
    places, axis = _places(source, request, samples)
    for group in request.groups or [""]:
        table = source.table(OF_LAYERS, "place, series, x", places=places, kind=kind, group=source.selector(group))
        every = table.rows["part"].unique(maintain_order=True).to_list()
        parts = every[:: (len(every) - 1) // MOST_LAYERS + 1] if every and not request.keys else every
        notes = [f"This has {len(parts)} of the {len(every)} layers. --panel chooses others."] * (parts != every)
        heading = f"change{f' of {group}' if group else ''} since {since}, over the norm there; {_heading(samples)}"
        for part in parts:
            panel = Panel(key=part, heading=heading, title=safe(part), table=table, only={"part": [part]}, **axis)
            yield _with_notes(replace(panel, notes=notes))


def _places(
    source: PanelSource, request: PlotRequest, samples: Mapping[str, Sample]
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Each cohort's place on the axis and its line, and how to draw that axis. No two cohorts share a point."""
    if not (settings := swept_settings(source.session)):
        raise CkptdiffError("no file shows a setting in which the cohorts differ. Label them with one, as lr=0.01.")
    usual = max(settings, key=lambda key: (as_numbers(settings[key]) is not None, len({*settings[key].values()})))
    if not (key := spelt(request.against or usual, list(settings))):
        raise not_in_the_store("setting", request.against or "", settings)
    chosen = {source.cohorts[run] for run in request.runs} or samples
    numbers, cohorts = as_numbers(settings[key]), [each for each in samples if each in settings[key] and each in chosen]
    xs: Mapping[str, Any] = numbers or settings[key]
    # A setting that follows from the one on the axis makes no line.
    others = {
        k: v for k, v in settings.items() if len({(xs[c], v.get(c)) for c in cohorts}) > len({xs[c] for c in cohorts})
    }
    lines = {c: " ".join(f"{k}={v[c]}" for k, v in others.items() if c in v) or "all settings" for c in cohorts}
    if len({(lines[c], xs[c]) for c in cohorts}) < len(cohorts):
        lines = {c: c for c in cohorts}
    places = [
        {"cohort": c, "series": lines[c], "x": xs[c], "step": samples[c].step, "since_step": _since(samples[c])}
        for c in cohorts
    ]
    if not places:
        raise CkptdiffError(f"none of these cohorts has the setting {key}. Choose another with --against.")
    is_log = numbers and 0 < SPAN_FOR_LOG * min(numbers.values()) <= max(numbers.values())
    return places, {
        "form": "sweep",
        "x_title": safe(key),
        "x_scale": "log" if is_log else "linear" if numbers else "point",
    }


def _since(sample: Sample) -> int:
    return -1 if sample.since_step is None else sample.since_step


def _heading(samples: Mapping[str, Sample]) -> str:
    steps = {when(sample.step, sample.since_step) for sample in samples.values()}
    return f"{steps.pop() if len(steps) == 1 else 'not all at one step'}; {BAND}"


def _with_notes(panel: Panel) -> Panel:
    is_short = panel.rows["n_diverged"].sum()
    return replace(panel, notes=[*panel.notes, "Seeds that are not finite are left out."]) if is_short else panel

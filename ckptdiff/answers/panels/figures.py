"""The report's figures. Each has the rows for any selection, as far as the file has room for them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from ckptdiff.answers.metric_kinds import by_merit, metrics_of_study
from ckptdiff.answers.panels import curves, layers, pairs, runs, sweeps
from ckptdiff.answers.panels.kinds import filled
from ckptdiff.answers.panels.panel import WHOLE_MODEL, Figure, Panel, PlotRequest
from ckptdiff.answers.panels.source import PanelSource
from ckptdiff.errors import CkptdiffError
from ckptdiff.sorting import natural

# In rows. With these, 100 runs of 100 steps and 300 tensors with moments stay under 15 MB.
HISTORY_ROWS = 260_000
PAIR_ROWS = 120_000
HEAT_ROWS = 250_000
DISTANCE_ROWS = 40_000
MOST_STEPS = 1000  # of one run or pair
MOST_NAMES = 2000
MOST_METRICS = 12

NAMES = "select name, part from weight_names left join weight_parts('') using (name)"
DISTANCES = "select run_a || ' vs ' || run_b as series, step, l2, l1, cosine, is_estimate, run_a, run_b from divergence"
PAIR_PARTS = "from pair_parts('compared', '')"
MOST_OF_A_PAIR = " qualify row_number() over (partition by run_a, run_b, step, level order by l2 desc, name) <= $names"
MOVES = "select kind, run, series, step, value, place from layer_moves('scanned', '') where place <= $rows"
HISTORIES = "from run_parts('scanned')"
THE_PAIR = {"run_a": "run_a", "run_b": "run_b"}


def figures_of(source: PanelSource) -> tuple[dict[str, Figure], list[str]]:
    """By their places in the template. With them come the names that a reader can search."""
    everything, rows = PlotRequest(), source.session.rows(NAMES)
    names = _searchable(source, rows)
    n_rows = len({WHOLE_MODEL, *(name for row in rows for name in row.values() if name)})
    metrics, banded = _metrics(source)
    rates, distances = filled(curves.lr(source, everything)), _distances(source)
    figures = {
        "sweep": Figure(_sweeps(source, sweeps.sweep)),
        "layer-sweep": Figure(_sweeps(source, sweeps.layer_sweep)),
        "divergence": Figure(
            filled(pairs.divergence(source, PlotRequest(by="cohort"))),
            for_chosen=[replace(panel, follows={"run_a": "runs", "run_b": "runs"}) for panel in distances],
        ),
        "spread": Figure(filled([*banded, *spread]) if (spread := filled(curves.spread(source, everything))) else []),
        "similarity": Figure(filled(layers.similarity(source, everything))),
        "metrics": Figure([*metrics, *rates]),
        "drift": Figure(filled([*curves.drift(source, everything), *curves.move(source, everything)])),
        "moments": Figure(filled(curves.moments(source, everything))),
        "gradients": Figure(filled(curves.gradients(source, everything))),
        "map": Figure(filled(runs.run_map(source, everything))),
        "distance": Figure([replace(panel, follows=THE_PAIR) for panel in distances], is_optional=True),
        **_of_a_pair(source, n_rows),
        "layers": Figure(filled(_moves(source))),
        **{f"history-{panel.key}": Figure([panel], is_optional=True) for panel in _histories(source, names, n_rows)},
        "history-lr": Figure(_of_the_run(rates), is_optional=True),
        "history-metric": Figure(_of_the_run(metrics), is_optional=True),
    }
    return figures, names


def _sweeps(source: PanelSource, draw: Callable[[PanelSource, PlotRequest], Iterator[Panel]]) -> list[Panel]:
    """Two settings need no chart."""
    with suppress(CkptdiffError):  # where no setting is known
        return filled(draw(source, PlotRequest())) if len({*source.cohorts.values()}) > 2 else []
    return []


def _searchable(source: PanelSource, rows: Sequence[dict[str, str]]) -> list[str]:
    """Of too many, those in a finding and the layers."""
    found, parts = {finding.name for finding in source.findings}, {row["part"] for row in rows if row["part"]}
    names = {row["name"] for row in rows} | parts
    kept = sorted(names, key=lambda name: (name not in found, name not in parts, natural(name)))[:MOST_NAMES]
    return [WHOLE_MODEL, *sorted(kept, key=lambda name: (name not in parts, natural(name)))]


def _metrics(source: PanelSource) -> tuple[list[Panel], list[Panel]]:
    """For each run, and the main one for each cohort."""
    logged = metrics_of_study(source.session)
    curves_too = sorted((each.name for each in logged if each.n > 1), key=natural)
    names, n_logged = (
        list(dict.fromkeys([*(each.name for each in by_merit(logged)), *curves_too])),
        len({m.name for m in logged}),
    )
    if not names:
        return filled(curves.loss(source, PlotRequest())), []
    panels = filled(curves.metric(source, PlotRequest(names=names[:MOST_METRICS])))
    if n_logged > len(names := names[:MOST_METRICS]):
        note = f"This page has {len(names)} of the {n_logged:,} logged metrics. `ckptdiff plot metric` draws any."
        panels = [replace(panel, notes=[note]) for panel in panels]
    return panels, filled(curves.metric(source, PlotRequest(names=names[:1], by="cohort")))


def _distances(source: PanelSource) -> list[Panel]:
    table = source.cut(source.table(DISTANCES, "series, step"), list(THE_PAIR), DISTANCE_ROWS, MOST_STEPS)
    return filled([
        Panel(
            key=column,
            heading=f"{WHOLE_MODEL}, as one vector",
            title=title,
            table=table,
            value=column,
            columns=("run_a", "run_b", "step", column, "is_estimate"),
        )
        for column, title in pairs.DISTANCES.items()
    ])  # fmt: skip


def _of_a_pair(source: PanelSource, n_rows: int) -> dict[str, Figure]:
    query, notes = PAIR_PARTS, []
    if n_rows > MOST_NAMES:
        query, notes = query + MOST_OF_A_PAIR, [f"The page has the {MOST_NAMES:,} tensors that differ most."]
    most = PAIR_ROWS // min(n_rows, MOST_NAMES)
    table = source.detail(query, pairs.LARGEST_FIRST, "compared", most, MOST_STEPS, names=MOST_NAMES)
    by_layer, by_tensor = pairs.largest(table)
    at_step = THE_PAIR | {"step": "step"}
    listed = replace(by_tensor, form="table", follows=at_step | {"name": "search"}, notes=notes)
    return {
        "pair-layers": Figure(filled([replace(by_layer, follows=at_step)]), is_optional=True),
        "pair-tensors": Figure(filled([listed])),
    }


def _moves(source: PanelSource) -> Iterator[Panel]:
    n_parts = min(layers.MOST_ROWS, source.session.rows(layers.N_PARTS, {"group": ""})[0]["n"])
    most = HEAT_ROWS // max(1, 2 * n_parts)
    order = f"kind, run, {layers.ROW_BY_ROW}"
    table = source.detail(MOVES, order, "scanned", most, layers.MOST_COLUMNS, rows=layers.MOST_ROWS)
    notes = layers.rows_left_out(source, "")
    for kind, title in layers.MOVES.items():
        panel = layers.heat_map(kind, "each layer as one vector", title, table, notes)
        yield replace(panel, only={"kind": [kind]}, follows={"run": "run"}, columns=("run", "series", "step", "value"))


def _histories(source: PanelSource, names: Sequence[str], n_rows: int) -> list[Panel]:
    table = source.detail(HISTORIES, "run, name, step", "scanned", HISTORY_ROWS // min(n_rows, MOST_NAMES), MOST_STEPS)
    table = replace(table, rows=table.rows.filter(pl.col("name").is_in(names)))
    return filled([
        Panel(
            key=column,
            heading="",
            title=title,
            table=table,
            series="run",
            value=column,
            columns=("run", "name", "step", column),
            follows={"run": "run", "name": "name"},
        )
        for column, title in layers.HISTORIES.items()
    ])  # fmt: skip


def _of_the_run(panels: Iterable[Panel]) -> list[Panel]:
    return [replace(panel, follows={"series": "run"}) for panel in panels]

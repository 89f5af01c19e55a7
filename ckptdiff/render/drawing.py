"""A panel's specification for a figure that stands still. `templates/drawing.js` does the same for a page."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

from ckptdiff.answers.panels.panel import MOST_LINES, Panel
from ckptdiff.render import charts
from ckptdiff.render.charts import LEGEND, LETTER_WIDTH, RELATIONS, SYMBOL_WIDTH, Spec
from ckptdiff.render.short_names import short_text, shortened
from ckptdiff.render.sizing import Size
from ckptdiff.render.text import plain
from ckptdiff.sorting import by_value
from ckptdiff.wording import safe

NAME_LENGTH = 34


def specs_of(
    panels: Sequence[Panel], cohorts: Mapping[str, str | None], width: float, height: float | None, room: float
) -> list[Spec]:
    """Panels that share a legend, which has `room` pixels. `cohorts` has that of each run."""
    short, series = shortened(cohorts), {name for panel in panels for name in panel.rows[panel.series]}
    if len(series) > MOST_LINES and panels[0].form in charts.HEIGHTS:
        named = {name: cohorts.get(name) or "each line" for name in series}
    else:
        named = {name: short_text(name, short) for name in series}
    rows = [_rows(panel, named) for panel in panels]
    labels = sorted({row["label"] for of_panel in rows for row in of_panel}, key=by_value)
    columns = max(1, int(room // (LETTER_WIDTH * max(map(len, labels)) + SYMBOL_WIDTH)))
    oddities = sorted({oddity for of_panel in rows for row in of_panel if (oddity := _oddity(row))})
    of_labels = {row["label"]: row.get("cohort") or cohorts.get(row["series"]) for own in rows for row in own}
    shared = _styles(labels, panels[0].focus is not None, of_labels, cohorts) | {
        "legend": LEGEND | {"columns": columns, "clipHeight": 12},
        "oddLegend": {"values": oddities, "columns": len(oddities)} if oddities else None,
    }
    specs = []
    for panel, own in zip(panels, rows, strict=True):
        names = list(dict.fromkeys(row["series"] for row in own))
        size = Size(width, height or charts.HEIGHTS.get(panel.form) or charts.ROW_HEIGHTS[panel.form] * len(names))
        values = shared | _axes(panel, own, size) | ({"names": names} if panel.form in charts.ROW_HEIGHTS else {})
        specs.append(_filled(charts.templates()[panel.form], values) | {"width": width})
    return specs


def notes_of(panel: Panel) -> Iterator[str]:
    """All that the panel leaves out."""
    rows = panel.rows
    yield from panel.notes
    yield from dict.fromkeys(panel.table.cuts.values())
    if panel.limit and len(rows) > panel.limit:
        yield f"This has the first {panel.limit} of {len(rows):,}."
    if "n_points" in rows.columns and (n_all := rows.unique(panel.series)["n_points"].sum()) > len(rows):
        yield f"This has {len(rows):,} of the {n_all:,} points: each stretch's extremes, and the steps of findings."


def _rows(panel: Panel, labels: Mapping[str, str]) -> list[dict[str, Any]]:
    rows = []
    for row in panel.rows[: panel.limit].rows(named=True):
        label = labels[row[panel.series]]
        if panel.focus not in (None, row[panel.series]):
            label = charts.BEHIND_LABEL
        elif panel.form == "tree" and row["parent"] is not None:
            label += f" ({RELATIONS[row['relation']]})"
        row |= {"series": row[panel.series], "label": label, "value": row.get(panel.value)}
        rows.append({key: safe(value) if isinstance(value, str) else plain(value) for key, value in row.items()})
    return sorted(rows, key=lambda row: row["label"] != charts.BEHIND_LABEL)


def _styles(
    labels: list[str], has_focus: bool, of_labels: Mapping[str, str | None], of_runs: Mapping[str, str | None]
) -> dict[str, Any]:
    """Among several cohorts, each has one colour in every figure, and its lines differ in their dashes."""
    if has_focus:
        labels = sorted(labels, key=lambda label: label == charts.BEHIND_LABEL)
        return {"names": labels, "colours": [charts.FOCUS, charts.BEHIND], "dashes": charts.DASHES[:1]}
    cohorts = sorted(filter(None, {*of_runs.values()}), key=by_value)
    if len(cohorts) < 2 or {*of_labels.values()}.isdisjoint(cohorts):
        return {"names": labels, "colours": charts.COLOURS, "dashes": charts.DASHES}
    colour = dict(zip(cohorts, cycle(charts.COLOURS), strict=False))
    colours = [colour.get(of_labels[label] or "", charts.BEHIND) for label in labels]
    dashes = [charts.DASHES[colours[:at].count(each) % len(charts.DASHES)] for at, each in enumerate(colours)]
    return {"names": labels, "colours": colours, "dashes": dashes}


def _axes(panel: Panel, rows: list[dict[str, Any]], size: Size) -> dict[str, Any]:
    sizes = [value for row in rows if isinstance(value := row["value"], float) and value and math.isfinite(value)]
    is_log = panel.form in charts.DECADES_FOR_LOG and not panel.domain and bool(sizes) and min(sizes) > 0
    is_log = is_log and max(sizes) > min(sizes) * 10 ** charts.DECADES_FOR_LOG[panel.form]
    along = size.height if panel.form in charts.HEIGHTS else size.width
    return {
        "rows": rows,
        "height": size.height,
        "title": _wrapped(panel.title + (", log scale" if is_log else ""), along),
        "xTitle": _wrapped(panel.x_title + (", log scale" if panel.x_scale == "log" else ""), size.width),
        "xTicks": max(2, size.width // 80),
        "xScale": panel.x_scale,
        "xType": "nominal" if panel.x_scale == "point" else "quantitative",
        "xPadding": 0.3 if panel.x_scale == "point" else 12,
        "xValues": sorted(
            {row["x"] for row in rows if "x" in row}, key=lambda x: by_value(x) if isinstance(x, str) else x
        ),
        "scale": "log" if is_log else "linear",
        "isLog": "true" if is_log else "false",
        "domain": panel.domain or [min(sizes, default=0), max(sizes, default=1)],
        "hasDomain": "true" if panel.domain else "false",
        "gradient": min(220, size.width),
        "nameExpr": f"truncate(datum.value, {NAME_LENGTH}, 'left')",
        "marks": [{"step": mark.step, "text": safe(mark.text)} for mark in panel.marks],
    }


def _oddity(row: dict[str, Any]) -> str | None:
    if isinstance(row["value"], str):
        return "NaN or infinite"
    return "exactly 0" if row["value"] == 0 else "estimate" if row.get("is_estimate") else None


def _wrapped(title: str, pixels: float) -> list[str]:
    return textwrap.wrap(title, int(pixels / LETTER_WIDTH) + 3, break_long_words=False, break_on_hyphens=False)


def _filled(part: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(part, dict):
        return {key: _filled(each, values) for key, each in part.items()}
    if isinstance(part, list):
        return [_filled(each, values) for each in part]
    return values[part[1:]] if isinstance(part, str) and part.startswith("$") else part

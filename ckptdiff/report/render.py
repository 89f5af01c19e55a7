"""Panels as a PNG, an SVG, or a page that works offline."""

import json
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import vl_convert

from ckptdiff.errors import CkptdiffError
from ckptdiff.report import charts
from ckptdiff.report.figures import Panel
from ckptdiff.report.text import safe, shown

PLOT_FORMATS = (".png", ".svg", ".pdf", ".html")
PANEL_WIDTH = 330
LONE_PANEL_WIDTH = 560


def page(template: str, **values: Any) -> str:
    """Jinja escapes every value, and its `tojson` escapes `<`, so that no name can end the script."""
    loader = jinja2.PackageLoader("ckptdiff.report", "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["shown"] = shown
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    bundle = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").replace("</script", r"<\/script")
    return environment.get_template(template).render(bundle=bundle, config=charts.CONFIG, **values)


def figure_data(panels: Sequence[Panel]) -> list[dict[str, Any]]:
    return [{"group": safe(p.group), "metric": p.metric, "sql": safe(p.sql, keep="\n"), "spec": p.spec} for p in panels]


def write_plot(kind: str, panels: Sequence[Panel], path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".html":
        write_file(path, page("plot.html", title=kind, figures=[figure_data([panel]) for panel in panels]).encode())
        return
    rows = [
        {
            "title": safe(group),
            "concat": [
                panel.spec | {"width": PANEL_WIDTH if len(panels) > 1 else LONE_PANEL_WIDTH} for panel in members
            ],
            "columns": 3,
            "resolve": {"scale": {"color": "independent" if kind == "layers" else "shared"}},
        }
        for group, members in groupby(panels, lambda panel: panel.group)
    ]
    independent = dict.fromkeys(("color", "strokeDash", "shape"), "independent")
    spec = json.dumps({"vconcat": rows, "config": charts.CONFIG, "padding": 12, "resolve": {"scale": independent}})
    if suffix == ".png":
        write_file(path, vl_convert.vegalite_to_png(spec, scale=2))
    else:
        write_file(
            path,
            vl_convert.vegalite_to_pdf(spec) if suffix == ".pdf" else vl_convert.vegalite_to_svg(spec).encode(),
        )


def check_suffix(path: Path, allowed: Sequence[str], flag: str = "--out") -> None:
    if path.suffix.lower() not in allowed:
        raise CkptdiffError(f"{flag} {path} must end in {' or '.join(allowed)}.")


def write_file(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise CkptdiffError(f"cannot write {path}: {error.strerror}. Choose another place.") from error

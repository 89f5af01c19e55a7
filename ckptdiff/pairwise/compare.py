"""Two checkpoints in any formats, tensor by tensor. It needs no store."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.adapters import layer_of
from ckptdiff.formats.checkpoint import Checkpoint
from ckptdiff.formats.tensors import Shape, shape_of
from ckptdiff.kernels.devices import Demand
from ckptdiff.measure.workers import devices
from ckptdiff.names import names_a_slice
from ckptdiff.pairwise.sides import Sides, warn_of_prefixes
from ckptdiff.progress import Meter
from ckptdiff.records import EVERYTHING, CheckpointId, Columns, Job, Member, Pair, Unit
from ckptdiff.selectors import Selector
from ckptdiff.sorting import natural

MEASURES = ("numel", "l1", "l2", "linf", "rel_l2", "cosine", "n_changed")
BEYOND_CAST = ("l2_beyond_cast", "n_beyond_cast")
COLUMNS = ("role", "name", "status", *MEASURES, "shape_a", "shape_b", "dtype_a", "dtype_b", *BEYOND_CAST)
A, B = CheckpointId("a", 0), CheckpointId("b", 0)
# A row that has measures also has `sq_a`, `correlation` and `is_buffer`, for what is said of the whole model.
Row = dict[str, Any]


def compare(sides: Sides, only: Sequence[str], slices: Sequence[str], device: str, threads: int | None) -> list[Row]:
    warn_of_prefixes(sides)
    _untie_where_needed(sides)
    shapes = [item for side in (sides.a, sides.b) for item in _selectable(side)]
    chosen = [Selector.parse(text) for text in (*only, *slices)]
    for selector in chosen:
        selector.select(shapes)
    selectors = (*(() if only else (EVERYTHING,)), *map(str, chosen))
    rows = _measured(sides, selectors, {}, device, threads)
    # Where a tensor grew, compare what both sides have.
    overlaps = {(row["role"], row["name"]): suffix for row in rows if (suffix := _overlap(row))}
    if overlaps:
        rows += [
            row
            for row in _measured(sides, (), overlaps, device, threads)
            if row["numel"] and names_a_slice(row["name"])
        ]
    rows = list({(row["role"], row["name"]): row for row in rows}.values())
    ordered = sides.a.weights if sides.a.in_model_order else sides.weights_of_b() if sides.b.in_model_order else {}
    places = {name: place for place, name in enumerate(ordered)}
    for row in rows:
        row["place"] = places.get(row["name"], len(places))
    return sorted(rows, key=lambda row: (row["role"] != "weight", row["role"], natural(row["name"])))


def _selectable(checkpoint: Checkpoint) -> list[tuple[str, Shape]]:
    shapes = {
        name: tensor.shape for tensors in reversed(checkpoint.tensors.values()) for name, tensor in tensors.items()
    }
    return [
        *shapes.items(),
        *((later, shapes[kept]) for later, kept in checkpoint.ties.items() if kept in shapes),
    ]


def _untie_where_needed(sides: Sides) -> None:
    """A name that is tied on one side and a tensor of its own on the other is compared, not missing."""
    for side, spelt, others in (
        (sides.a, {}, {sides.b_as_a.get(name, name) for name in sides.b.weights}),
        (sides.b, sides.b_as_a, set(sides.a.weights)),
    ):
        for later, kept in list(side.ties.items()):
            if spelt.get(later, later) in others and kept in side.weights:
                side.weights[later] = side.weights[side.ties.pop(later)]


def _overlap(row: Row) -> str | None:
    if row["status"] != "shape" or names_a_slice(row["name"]):
        return None
    of_a, of_b = shape_of(row["shape_a"]), shape_of(row["shape_b"])
    if len(of_a) != len(of_b):
        return None
    axes = [":" if a == b else f":{min(a, b)}" for a, b in zip(of_a, of_b, strict=True)]
    while axes[-1] == ":":
        axes.pop()
    return f"[{','.join(axes)}]"


def _measured(
    sides: Sides, selectors: tuple[str, ...], overlaps: dict[tuple[str, str], str], device: str, threads: int | None
) -> list[Row]:
    first = Member(A, "", sides.a.source, sides.naming, own=True)
    members = (first, replace(first, id=B, source=sides.b.source, lined_up=sides.b_as_a))
    unit = Unit(Job(members, (Pair("cross_run", A, B),), selectors, for_store=False, overlaps=overlaps))
    with Meter() as meter:
        meter.expect(nbytes := sides.a.source.nbytes + sides.b.source.nbytes)
        result = devices(device, Demand(nbytes)).measure(unit, sides.cache, threads, meter.advance)
    for index, (_, detail) in result.failures.items():
        raise CkptdiffError(f"{members[index].source.path}: {detail}")
    tables = result.tables
    rows = _rows(tables["cells"], tables["links"], sides.b_as_a)
    if "lora_cells" in tables:
        count = len(tables["lora_cells"]["name"])
        cells = tables["lora_cells"] | {"role": ["lora_delta"] * count, "dtype": ["float64"] * count}
        layers = {ours: theirs for b, a in sides.b_as_a.items() if (ours := layer_of(b)) and (theirs := layer_of(a))}
        rows += _rows(cells, tables["lora_links"], layers)
    return rows


def _rows(cells: Columns, links: Columns, b_as_a: dict[str, str]) -> list[Row]:
    rows: dict[tuple[str, str], Row] = {}
    of_cell = []
    for member, role, name, shape, dtype in zip(
        *(cells[k] for k in ("member", "role", "name", "shape", "dtype")), strict=True
    ):
        tensor, bracket, rest = name.partition("[")
        name, side = (b_as_a.get(tensor, tensor) + bracket + rest, "b") if member else (name, "a")
        row = rows.setdefault((role, name), dict.fromkeys(COLUMNS) | {"role": role, "name": name})
        row |= {
            "status": "shape" if row["status"] else f"only_{side}",
            f"shape_{side}": shape,
            f"dtype_{side}": dtype,
        }
        of_cell.append(row)
    a, b = (np.asarray(links[side], np.int64) for side in "ab")
    sq, dot = np.asarray(cells["sq"], np.float64), np.asarray(links["dot"], np.float64)
    derived = ratios(np.asarray(links["sq"], np.float64), dot, sq[a], sq[b])
    correlations = _correlations(cells, a, b, dot)
    for i, cell in enumerate(a):
        row = of_cell[cell]
        row |= {name: float(links[name][i]) for name in ("l1", "linf") if name in links}
        row |= derived[i] | {"numel": int(cells["numel"][cell])}
        row |= {"correlation": correlations[i], "is_buffer": "is_buffer" in cells and bool(cells["is_buffer"][cell])}
        row["n_changed"] = int(links["n_changed"][i]) if "n_changed" in links else None
        row |= {"l2_beyond_cast": row["l2"], "n_beyond_cast": row["n_changed"]}
        if "is_cast" in links and links["is_cast"][i]:
            row |= {
                "l2_beyond_cast": math.sqrt(links["sq_beyond_cast"][i]),
                "n_beyond_cast": int(links["n_beyond_cast"][i]),
            }
        # Integers past 2**53 can differ and be equal as float64.
        is_long = row["dtype_a"] == row["dtype_b"] and row["dtype_a"].endswith("int64")
        differs = row["n_changed"] if "n_changed" in links else row["l2"] != 0
        row["status"] = "changed" if differs or (is_long and cells["digest"][cell] != cells["digest"][b[i]]) else "same"
    return list(rows.values())


def ratios(sq: NDArray[Any], dot: NDArray[Any], sq_a: NDArray[Any], sq_b: NDArray[Any]) -> list[Row]:
    """For each pair, from the sums of squares of its difference and of its sides."""
    with np.errstate(all="ignore"):
        l2, norms = np.sqrt(sq), np.sqrt(sq_a) * np.sqrt(sq_b)
        relative, cosine = l2 / np.sqrt(sq_a), np.clip(dot / norms, -1, 1)
    return [
        {
            "l2": float(l2[i]),
            "sq_a": float(sq_a[i]),
            "rel_l2": float(relative[i]) if sq_a[i] else None,
            "cosine": float(cosine[i]) if norms[i] else None,
        }
        for i in range(len(sq))
    ]


def _correlations(cells: Columns, a: NDArray[np.int64], b: NDArray[np.int64], dot: NDArray[Any]) -> list[float | None]:
    """None where a side is constant or not finite."""
    if "centred_sq" not in cells:
        return [None] * len(a)
    sums, spreads, numel = (np.asarray(cells[key], np.float64) for key in ("sum", "centred_sq", "numel"))
    with np.errstate(all="ignore"):
        found = (dot - sums[a] * sums[b] / numel[a]) / (np.sqrt(spreads[a]) * np.sqrt(spreads[b]))
    return [min(r, 1.0) if math.isfinite(r) else None for r in found.tolist()]


def frozen_rows(rows: Sequence[Row], text: str) -> list[Row]:
    """The weights, or their slices, that a `--frozen` selector names."""
    selector = Selector.parse(text)
    named = ((row, str(row["name"]).partition("[")) for row in rows if row["role"] == "weight")
    return [row for row, (name, bracket, rest) in named if bracket + rest == selector.suffix and selector.matches(name)]


def has_moved(row: Row) -> bool:
    """Whether it differs by more than a cast."""
    return row["status"] != "same" and not (row["n_changed"] and row["n_beyond_cast"] == 0)

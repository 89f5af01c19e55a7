"""The rows of a `diff`, added up: for the whole model, and for each layer or family of tensors."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ckptdiff.formats.checkpoint import WEIGHT
from ckptdiff.formats.tensors import shape_of
from ckptdiff.model_order import by_depth
from ckptdiff.names import family_of, layer_prefix, names_a_slice
from ckptdiff.pairwise.compare import Row, has_moved

COLUMNS = ("role", "name", "n_tensors", "n_differ", "n_compared", "numel", "l2", "rel_l2", "l2_beyond_cast")
# Independent matrices can share what their rows or columns have in common, which leaves less than this.
LEAST_CORRELATION = 0.1
STANDARD_ERRORS = 4
FEWEST_ELEMENTS = 64  # elements, for a correlation to be judged


@dataclass(frozen=True, slots=True)
class Kinship:
    """Of the matrices that could be judged."""

    alike: dict[str, float]  # the correlations that are beyond chance
    unlike: dict[str, float]

    @property
    def share(self) -> float | None:
        return len(self.alike) / (len(self.alike) + len(self.unlike)) if self.alike or self.unlike else None

    @property
    def median(self) -> float:
        return statistics.median((self.alike | self.unlike).values())


def whole_tensors(rows: Sequence[Row]) -> list[Row]:
    """Without slices, unless there is nothing else."""
    return [row for row in rows if not names_a_slice(row["name"])] or list(rows)


def overlaps(rows: Sequence[Row]) -> list[Row]:
    """Where a tensor grew, the slice that both sides have."""
    grown = {row["name"] for row in rows if row["status"] == "shape"}
    return [row for row in rows if row["numel"] and row["name"].partition("[")[0] in grown]


def total(rows: Sequence[Row]) -> Row:
    """The parameters that both sides have, as one vector."""
    compared = [row for row in rows if row["l2"] is not None and not row["is_buffer"]]
    l2, sq_a = math.hypot(*(row["l2"] for row in compared)), sum(row["sq_a"] for row in compared)
    return {
        "n_tensors": len(rows),
        "n_differ": sum(map(has_moved, rows)),
        "n_compared": len(compared),
        "numel": sum(row["numel"] for row in compared),
        "l2": l2 if compared else None,
        "rel_l2": l2 / math.sqrt(sq_a) if sq_a else None,
        "l2_beyond_cast": math.hypot(*(row["l2_beyond_cast"] for row in compared)) if compared else None,
        "sq_a": sq_a,
    }


def grouped(rows: Sequence[Row], by: str) -> list[Row]:
    """In the model's order. A row has its `place` in that, where a file has kept it."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in whole_tensors(rows):
        name = row["name"]
        layer = layer_of(name if row["role"] != "lora_delta" else f"{name}.weight")
        groups[row["role"], family_of(name) if by == "family" else layer].append(row)
    firsts = {key: min((row.get("place", 0), by_depth(row["name"])) for row in own) for key, own in groups.items()}
    order = sorted(groups, key=lambda key: (key[0] != WEIGHT, key[0], firsts[key]))
    return [{"role": role, "name": name} | total(groups[role, name]) for role, name in order]


def kinship(rows: Sequence[Row]) -> Kinship:
    """Vectors are left out, since the gains and biases of unrelated models are often alike."""
    found = Kinship({}, {})
    for row in (row for row in (*whole_tensors(rows), *overlaps(rows)) if row["role"] == WEIGHT):
        correlation, numel = row.get("correlation"), row["numel"]
        if correlation is None or row["is_buffer"] or numel < FEWEST_ELEMENTS or numel == max(shape_of(row["shape_a"])):
            continue
        (found.alike if is_beyond_chance(correlation, numel) else found.unlike)[row["name"]] = correlation
    return found


def is_beyond_chance(correlation: float, numel: int) -> bool:
    return correlation > max(LEAST_CORRELATION, STANDARD_ERRORS / math.sqrt(numel))


def layer_of(name: str) -> str:
    """Outside the numbered layers, each module counts as a layer."""
    return layer_prefix(name).rstrip("./") or name.rpartition(".")[0] or name


def learnt(row: Row) -> Row:
    """A row or a total, with what lies beyond a cast in place of the plain difference."""
    if (l2 := row["l2_beyond_cast"]) is None:
        return row
    relative = l2 / math.sqrt(row["sq_a"]) if row["sq_a"] else None
    return row | {"l2": l2, "rel_l2": relative, "n_changed": row.get("n_beyond_cast")}


def magnitude(row: Row) -> float:
    """For ranking changes beyond a cast: NaN first, and then a change from zero, which has no relative size."""
    if (relative := (row := learnt(row))["rel_l2"]) is None:
        return 1e300 if row["l2"] else 0.0
    return math.inf if math.isnan(relative) else float(relative)

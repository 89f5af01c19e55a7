"""What `diff` and `inspect` say to a person."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ckptdiff.formats.checkpoint import WEIGHT, Checkpoint
from ckptdiff.report.text import NAMES_SHOWN, counted, safe, shown, size, some, table, wrapped

Row = dict[str, Any]
STATUSES = {
    "changed": "changed",
    "same": "the same",
    "shape": "of another shape",
    "only_a": "only in A",
    "only_b": "only in B",
}
SETTINGS_SHOWN = 8


def differs(rows: Sequence[Row]) -> bool:
    """Optimizer state that only one side saved is no difference between the models."""
    roles = _shared_roles(rows)
    return any(row["status"] != "same" for row in rows if row["role"] in roles)


def diff_lines(rows: Sequence[Row], top: int, width: int) -> list[str]:
    roles = _shared_roles(rows)
    whole = [row for row in rows if not row["name"].endswith("]")] or list(rows)
    weights = [row for row in whole if row["role"] == WEIGHT]
    tally = Counter(row["status"] for row in weights)
    if not differs(rows):
        recast = sum(row["dtype_a"] != row["dtype_b"] for row in weights)
        verdict = f"Identical: all {counted(len(weights), 'weight')} are equal" + f", {recast} in another dtype" * bool(
            recast
        )
    elif tally["same"] == len(weights):
        verdict = f"Different: all {counted(len(weights), 'weight')} are equal, but other state is not"
    else:
        verdict = f"Different: of {counted(len(weights), 'weight')}, " + ", ".join(
            f"{tally[s]} {words}" for s, words in STATUSES.items() if tally[s]
        )
    lines = wrapped(f"{verdict}.", width)
    for role in dict.fromkeys(row["role"] for row in whole if row["role"] != WEIGHT):
        of_role = [row["status"] for row in whole if row["role"] == role]
        state = (
            f"{sum(s != 'same' for s in of_role)} of {len(of_role)} differ" if role in roles else STATUSES[of_role[0]]
        )
        lines.append(f"{safe(role)}: {state}.")
    for status in ("shape", "only_a", "only_b", *["same"] * bool(tally["changed"])):
        names = [
            r["name"] + f" ({r['shape_a']} to {r['shape_b']})" * (status == "shape")
            for r in weights
            if r["status"] == status
        ]
        label = STATUSES[status]
        lines += wrapped(f"{label[0].upper()}{label[1:]}: {some(names)}", width) if names else []
    compared = [row for row in rows if row["status"] == "changed" or (row["name"].endswith("]") and row["numel"])]
    compared = [row for row in compared if row["role"] in (WEIGHT, "lora_delta")] or compared
    compared.sort(key=lambda row: (not row["name"].endswith("]"), -_magnitude(row)))
    if compared:
        labelled = [
            (r["name"] + f" ({r['role']})" * (r["role"] != WEIGHT), r["rel_l2"], r["l2"], _share(r))
            for r in compared[:top]
        ]
        lines += ["", *table(["largest changes", "rel_l2", "l2", "changed"], labelled, digits=3)]
        lines += [f"and {len(compared) - top} more: use --top, or --format csv."] * (len(compared) > top)
    return lines


def frozen_lines(selector: str, rows: Sequence[Row], width: int) -> list[str]:
    moved = [row["name"] for row in rows if row["status"] != "same"]
    if moved or not rows:
        return wrapped(f"Frozen {selector} did NOT hold: {len(moved)} of {len(rows)} differ: {some(moved)}", width)
    return wrapped(f"Frozen {selector} held: {counted(len(rows), 'tensor')} unchanged.", width)


def setting_lines(a: Checkpoint, b: Checkpoint, width: int) -> list[str]:
    """The optimizer's settings and the dtypes that both have, and that differ."""
    of_a, of_b = (side.facts.optimizer | side.dtypes() for side in (a, b))
    changes = [f"{key} {of_a[key]} → {of_b[key]}" for key in of_a if of_b.get(key, of_a[key]) != of_a[key]]
    changes.sort(key=lambda change: change.partition(" ")[0].endswith(".lr"))  # which a schedule moves anyway
    more = f"; and {len(changes) - SETTINGS_SHOWN} more" if changes[SETTINGS_SHOWN:] else ""
    return wrapped(f"Settings: {'; '.join(changes[:SETTINGS_SHOWN])}{more}.", width) if changes else []


def inspect_lines(checkpoint: Checkpoint, run: str, step: int | None, width: int) -> list[str]:
    facts, source = checkpoint.facts, checkpoint.source
    parameters = sum(t.numel for name, t in checkpoint.weights.items() if name not in checkpoint.buffers)
    buffers = sum(name in checkpoint.buffers for name in checkpoint.weights)
    groups = Counter((number, settings) for number, settings, _ in checkpoint.groups)
    entries = [
        ("layout", f"{checkpoint.layout}, {counted(len(source.files), 'file')}, {size(source.nbytes)}"),
        ("run", run),
        ("step", "not stored" if step is None else str(step)),
        *(
            (name, shown(value))
            for name, value in (("lr", facts.lr), (facts.loss_name or "loss", facts.loss))
            if value is not None
        ),
        ("parameters", f"{parameters:,}" + f", and {counted(buffers, 'buffer')}" * bool(buffers)),
        ("ties", some([f"{later} = {kept}" for later, kept in checkpoint.ties.items()]) or "none"),
    ]
    for number, settings in list(groups)[:8]:
        held = sum(n for other, of_group, n in checkpoint.groups if (other, of_group) == (number, settings))
        values = (f"{name} {shown(value)}" for name, value in asdict(settings).items() if value is not None)
        entries.append((f"optimizer {number}", ", ".join([counted(held, "parameter"), *values])))
    if ways := Counter(state.named_by for state in checkpoint.states.values()):
        entries.append(
            (
                "state named",
                ", ".join(f"{n} by {how}" for how, n in ways.items()) + "; see --param-names" * ("number" in ways),
            )
        )
    else:
        entries.append(("optimizer", "no state"))
    entries += [("left out", f"{name}: {reason}") for name, reason in list(checkpoint.left_out.items())[:NAMES_SHOWN]]
    lines = [line for label, value in entries for line in wrapped(f"{label:<12} {value}", width, hanging=" " * 13)]
    roles = [
        (
            role,
            len(tensors),
            sum(t.numel for t in tensors.values()),
            ", ".join(sorted({t.dtype.name for t in tensors.values()})),
        )
        for role, tensors in checkpoint.tensors.items()
    ]
    return [*lines, "", *table(["role", "tensors", "elements", "dtypes"], roles, width)]


def _shared_roles(rows: Sequence[Row]) -> set[str]:
    of_a, of_b = ({row["role"] for row in rows if row[side]} for side in ("shape_a", "shape_b"))
    return of_a & of_b | {WEIGHT}


def _magnitude(row: Row) -> float:
    """NaN first, and then a change from zero, which has no relative size."""
    relative = row["rel_l2"] if row["rel_l2"] is not None else 1e300 * bool(row["l2"])
    return math.inf if math.isnan(relative) else float(relative)


def _share(row: Row) -> str:
    if row["n_changed"] is None or not row["numel"]:
        return ""
    share = row["n_changed"] / row["numel"]
    return f"{row['n_changed']:,}" if share < 0.01 else "all" if share == 1 else f"{min(share, 0.99):.0%}"

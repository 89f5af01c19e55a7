"""The tables of a store, as they are in its parquet files. This is format 1."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from ckptdiff.kernels.sketch import WIDTH

TEXT, INT, FLOAT, FLAG = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()
CHECKPOINT = ("run", "step")
PAIR = ("kind", "run_a", "step_a", "run_b", "step_b")


def _columns(**groups: str) -> dict[str, Any]:
    types = {"text": TEXT, "int": INT, "float": FLOAT, "flag": FLAG, "texts": pl.List(TEXT)}
    return {name: types[kind] for kind, names in groups.items() for name in names.split()}


_AT: dict[str, Any] = {"run": TEXT, "step": INT}
_BETWEEN: dict[str, Any] = {"kind": TEXT, "run_a": TEXT, "step_a": INT, "run_b": TEXT, "step_b": INT}

SCHEMAS: dict[str, dict[str, Any]] = {
    # One row for each tensor, or more: these grow by new files.
    "tensors": _AT
    | _columns(text="role name shape dtype", flag="is_buffer is_slice", int="numel n_zero n_nonfinite")
    | _columns(float="sum centred_sq l1 sq min max")
    | {"digest": pl.UInt64()},
    "diffs": _BETWEEN
    | _columns(text="role name", flag="is_buffer is_slice is_matrix", int="numel n_changed")
    | _columns(float="l1 sq linf dot sq_a sq_b centred_dot centred_sq_a centred_sq_b"),
    "moments": _AT
    | _columns(text="name named_by", flag="is_slice", int="optimizer_step numel n_eps n_positive")
    | _columns(float="lr beta1 beta2 eps weight_decay m_sq v_sum update_sq weight_sq"),
    "sketches": _AT | {"basis": TEXT, "sums": pl.Array(FLOAT, WIDTH)},
    "spectra": _AT
    | _columns(text="name target", float="sq", flag="is_exact")
    | {"singular_values": pl.List(FLOAT), "since_run": TEXT, "since_step": INT},
    "gradients": _AT | _columns(text="name", int="n_samples recorded", float="avg_per_sample_norm mean_grad_norm"),
    "gradient_steps": _AT | _columns(int="recorded", float="grad_norm snr"),
    # One row for each checkpoint, or fewer: these are written anew by each commit that changes them.
    "checkpoints": _AT
    | _columns(text="path root location stamp layout architecture digest", int="bytes optimizer_step")
    | _columns(float="lr loss", texts="measured"),
    "pairs": _BETWEEN | _columns(texts="measured"),
    "missing_pairs": _BETWEEN,
    "architectures": _columns(text="architecture name shape"),
    "copies": _AT | _columns(text="location stamp digest selection"),
    "configs": _AT | _columns(text="key value"),
    "problems": _columns(text="path run") | {"step": INT} | _columns(text="name cause detail scope"),
    "labels": _columns(text="run key value"),
    "frozen": _columns(text="run selector name tensor"),
    "announced": _columns(text="run finding"),
}


def frame(table: str, rows: Iterable[Sequence[Any]] = ()) -> pl.DataFrame:
    """Rows in the order of the table's columns."""
    return pl.DataFrame(list(rows), schema=SCHEMAS[table], orient="row")


def conformed(table: str, rows: pl.DataFrame) -> pl.DataFrame:
    """With exactly the table's columns. One that is not there is null."""
    return rows.select(
        (pl.col(name) if name in rows.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in SCHEMAS[table].items()
    )

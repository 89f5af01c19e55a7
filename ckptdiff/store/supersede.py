"""Move rows out of the views and into the `superseded_` tables. Only `forget` removes them from there."""

import time
from collections.abc import Collection, Sequence
from functools import partial

import polars as pl

from ckptdiff.catalog.changes import Superseded
from ckptdiff.measure.rows import MODEL_ROLES
from ckptdiff.records import Pair
from ckptdiff.store.schema import frame, ids_frame, keys_in, pairs_frame
from ckptdiff.store.tables import CHECKPOINT, MEASURED, SUPERSEDED
from ckptdiff.store.transaction import Transaction


def supersede(store: Transaction, changes: Sequence[Superseded]) -> None:
    if not changes:
        return
    version, now = next_version(store), time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime())
    columns = (*CHECKPOINT, "reason", "is_partial", "superseded_at", "version")
    why = [(*each.id, each.reason, each.roles is not None, now, version) for each in changes]
    reasons = frame(f"{SUPERSEDED}checkpoints", why, columns).select(columns)
    store.append(f"{SUPERSEDED}checkpoints", store.read("checkpoints").join(reasons, on=CHECKPOINT))

    whole = ids_frame(each.id for each in changes if each.roles is None)
    roles = [(*each.id, role) for each in changes for role in each.roles or ()]
    by_role = frame("tensors", roles, (*CHECKPOINT, "role")).select(*CHECKPOINT, "role")
    partly = {
        "tensors": [by_role],
        "diffs": keys_in("diffs", by_role),
        "moments": [by_role.filter(~pl.col("role").is_in(MODEL_ROLES)).select(CHECKPOINT)],
    }
    for table in (table for table in MEASURED if table != "checkpoints"):
        set_aside(store, table, [*keys_in(table, whole), *partly.get(table, ())], version)
    for table in ("checkpoints", "missing_pairs", "problems"):
        store.delete(table, *keys_in(table, whole))
    # What the run's new history shows is news, also where the old one had the same fault.
    store.delete("announced", whole.select("run"))


def supersede_pairs(store: Transaction, pairs: Collection[Pair]) -> None:
    if pairs:
        version = next_version(store)
        for table in ("pairs", "diffs"):
            set_aside(store, table, [pairs_frame(pairs)], version)


def set_aside(store: Transaction, table: str, keys: Sequence[pl.DataFrame], version: int) -> None:
    store.edit(table, keys, partial(_moved, store, SUPERSEDED + table, version))


def next_version(store: Transaction) -> int:
    tables = (SUPERSEDED + table for table in ("checkpoints", "pairs", "spectra"))
    return 1 + max((v for table in tables for v in store.select(table, ["version"])["version"].unique()), default=0)


def _moved(store: Transaction, target: str, version: int, rows: pl.DataFrame) -> pl.DataFrame:
    store.write(target, rows.with_columns(version=pl.lit(version, pl.Int64)))
    return rows.clear()

"""The one way to remove rows."""

from collections.abc import Sequence

import polars as pl

from ckptdiff.spelling import not_in_the_store
from ckptdiff.store.cache import check_is_clear
from ckptdiff.store.commit import commit
from ckptdiff.store.manifest import existing_manifest
from ckptdiff.store.schema import RUN_COLUMNS
from ckptdiff.store.tables import SUPERSEDED, TABLES
from ckptdiff.store.transaction import Transaction
from ckptdiff.store.volumes import Volume


def forget(volume: Volume, runs: Sequence[str]) -> None:
    def change(store: Transaction) -> None:
        tables = ("checkpoints", f"{SUPERSEDED}checkpoints", "gradients", "gradient_steps", "problems")
        known = {run for table in tables for run in store.read(table)["run"].drop_nulls().unique()}
        for run in runs:
            if run not in known:
                raise not_in_the_store("run", run, sorted(known))
        folders = [*runs, *store.read("resumes").filter(pl.col("training").is_in(runs))["run"]]
        for name, table in TABLES.items():
            store.delete(name, *(pl.DataFrame({side: folders}) for side in RUN_COLUMNS if side in table.columns))
        for run in folders:
            store.manifest.revisions.pop(run, None)
        store.start_a_generation()

    existing_manifest(volume)
    check_is_clear(volume, commit(volume, change))

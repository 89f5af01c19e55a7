"""The one way to remove rows."""

from collections.abc import Sequence

import polars as pl

from ckptdiff.errors import CkptdiffError
from ckptdiff.names import nearest
from ckptdiff.store.commit import Transaction, commit
from ckptdiff.store.manifest import existing_manifest
from ckptdiff.store.schema import SCHEMAS
from ckptdiff.store.volumes import Volume

RUN_COLUMNS = ("run", "run_a", "run_b", "since_run")


def forget(volume: Volume, runs: Sequence[str]) -> None:
    def change(store: Transaction) -> None:
        tables = ("checkpoints", "gradients", "gradient_steps", "problems")
        known = {run for table in tables for run in store.read(table)["run"].drop_nulls().unique()}
        for run in runs:
            if run not in known:
                raise CkptdiffError(
                    f"the store has no run {run}. The nearest: {', '.join(nearest(run, sorted(known)))}."
                )
        for table, schema in SCHEMAS.items():
            store.delete(table, *(pl.DataFrame({column: list(runs)}) for column in RUN_COLUMNS if column in schema))

    existing_manifest(volume)
    commit(volume, change)

"""mmengine's `vis_data/scalars.json`. In a training by epochs, the `step` of a validation is its epoch."""

from ckptdiff.logs.log import Log
from ckptdiff.logs.readers import WRITTEN_OUT
from ckptdiff.logs.readers.json_lines import records
from ckptdiff.logs.rows import add_record

RANK = WRITTEN_OUT


def claims(path: str) -> bool:
    return path.endswith("/vis_data/scalars.json")


def read(log: Log) -> None:
    memo = log.notes.memo
    for record in records(log):
        if "iter" in record:
            memo["has_epochs"] = "epoch" in record
        elif memo.get("has_epochs") and "step" in record:
            record["epoch"] = record.pop("step")
        add_record(log.points, log.notes, record)

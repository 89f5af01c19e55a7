"""CSV with a step or an epoch column, as Lightning, timm, Keras, Ultralytics, Stable-Baselines3 and Ray write it."""

import re
import time
from collections.abc import Iterator
from dataclasses import asdict, replace

from ckptdiff.formats.files import is_remote
from ckptdiff.logs.log import Log
from ckptdiff.logs.names import NO_LOG, SURELY_A_LOG
from ckptdiff.logs.points import LogError
from ckptdiff.logs.readers import WRITTEN_OUT, json_lines
from ckptdiff.logs.rows import add_row
from ckptdiff.logs.sheets import Sheet, rows_of, sheet_of

RANK = WRITTEN_OUT
IS_GENERAL = True

TABLES = (".csv", ".tsv")
QUIET_SECONDS = 3600  # after which a last line without a line break is taken to be whole
DOWNLOADED_TAG = re.compile(r"tag-(.+)\.csv")  # as TensorBoard names the file of one curve


def claims(path: str) -> bool:
    return path.lower().endswith((*TABLES, ".log")) and not NO_LOG.search(path)


def read(log: Log) -> None:
    memo, is_table = log.notes.memo, log.file.name.lower().endswith(TABLES)
    if "sheet" in memo:
        sheet = Sheet(**memo["sheet"])
    elif found := _sheet_of(log, is_table):
        sheet = found
    else:
        if not is_table:
            json_lines.read(log)
        return
    log.is_by_logger = log.file.name == "metrics.csv"
    is_ultralytics = "lr/pg0" in sheet.headings  # which counts epochs from 1 here, and from 0 in its checkpoints
    tag = DOWNLOADED_TAG.search(log.file.name)
    for columns, values, _ in rows_of(sheet, _lines(log, sheet), log.notes):
        if is_ultralytics and columns.epoch is not None and isinstance(epoch := values[columns.epoch], float):
            values[columns.epoch] = epoch - memo.setdefault("first_epoch", min(epoch, 1))
        if tag and len(columns.metrics) == 1:
            columns = replace(columns, metrics=((columns.metrics[0][0], tag[1]),))
        add_row(log.points, log.notes, columns, values)
    if log.notes.n_lines > sheet.header_line:  # until then, there was nothing to learn its style from
        memo["sheet"] = asdict(sheet)
    else:
        log.offset = log.notes.n_lines = 0


def _sheet_of(log: Log, is_table: bool) -> Sheet | None:
    head = log.head()
    sheet = sheet_of(head)
    if sheet is None and is_table and SURELY_A_LOG.search(log.file.path) and len(head) > 1:
        raise LogError("it has no header with a step or an epoch column. Add one, and save it as UTF-8.")
    is_plain_header = sheet and sheet.header_line == 1 and not head[0].startswith("{") and sheet.numeric
    return sheet if is_table or is_plain_header else None


def _lines(log: Log, sheet: Sheet) -> Iterator[str]:
    yield from log.lines()
    if not (line := log.unfinished_line()).strip(sheet.separator + " ") or log.notes.n_lines < sheet.header_line:
        return
    # `40,0.1` may be the start of `40,0.125`. An object in a bucket is never half written.
    if not is_remote(log.file.path) and time.time() - int(log.file.version) / 1e9 < QUIET_SECONDS:
        log.waiting = "its last line has no line break, so it may be half written. It waits for one, or for an hour."
    elif line.count(sheet.separator) >= len(sheet.headings) - 1:
        log.notes.n_lines += 1
        yield line
        log.notes.n_lines -= 1

"""Lightning: a plain dict whose loss is kept by the CSV logger, beside the `checkpoints` folder."""

import csv
import io
import posixpath
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ckptdiff.errors import CheckpointError
from ckptdiff.formats.checkpoint import Contents, Source
from ckptdiff.formats.files import File, Reader, stat
from ckptdiff.formats.tree import contents_of

LOSS_COLUMNS = ("train_loss", "train_loss_step", "train/loss", "train/loss_step", "loss")


def contents(reader: Reader, saved: Any, source: Source) -> Contents:
    found = contents_of(reader, saved, "lightning")
    metrics = stat(posixpath.join(posixpath.dirname(source.folder), "metrics.csv"))
    if metrics and found.facts.step:
        # The logger counts from 0: the row of the tenth update says 9.
        found.facts.loss = _losses(metrics).get(found.facts.step - 1)
    return found


@lru_cache(maxsize=4)
def _losses(metrics: File) -> dict[int, float]:
    losses = {}
    # The logger may be rewriting the file, and a missing loss is no reason to lose the checkpoint.
    with Reader() as reader, suppress(CheckpointError, ValueError, KeyError, TypeError, csv.Error):
        for row in csv.DictReader(io.StringIO(reader.read(metrics).decode())):
            if text := next((row[column] for column in LOSS_COLUMNS if row.get(column)), None):
                losses[int(row["step"])] = float(text)
    return losses

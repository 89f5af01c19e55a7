"""Settle by digest whether `last.ckpt`, `best.pt` or a final export is a checkpoint that was measured."""

from collections.abc import Mapping
from functools import cache

from ckptdiff.errors import CheckpointError
from ckptdiff.formats.checkpoint import Naming, Source
from ckptdiff.measure import digests
from ckptdiff.measure.opening import IndexCache
from ckptdiff.pipeline.survey import Survey, selection_of
from ckptdiff.records import EVERYTHING, CheckpointId, Problem
from ckptdiff.selectors import Selector

CopyRow = tuple[str, int | None, str, str, str, str]


def check_copies(
    survey: Survey,
    stored: Mapping[CheckpointId, str | None],
    selectors: tuple[str, ...],
    naming: Naming,
    indexes: IndexCache,
) -> tuple[list[CopyRow], list[Problem]]:
    """Rows for the `copies` table, and a problem for each file that is not the copy that it seemed."""
    chosen = [] if EVERYTHING in selectors else [Selector.parse(text) for text in selectors]

    @cache
    def digest_of(source: Source) -> str:
        return digests.of_checkpoint(indexes.open(source, naming), chosen)

    def original_digest(original: CheckpointId) -> str | None:
        if not chosen:
            return stored[original]
        return digest_of(survey.whereabouts[original].source) if original in survey.whereabouts else None

    rows: list[CopyRow] = []
    problems = []
    for copy in survey.copies:
        found = copy.found
        originals = sorted(
            (each for each in stored if each.run == copy.run and copy.step in (None, each.step)), reverse=True
        )
        try:
            digest = copy.digest or digest_of(found.source)
            is_copy = any(original_digest(original) == digest for original in originals)
        except CheckpointError as error:
            problems.append(Problem(found.path, copy.run, copy.step, None, error.cause, error.detail))
            continue
        rows.append((copy.run, copy.step, found.location, found.stamp, digest, selection_of(selectors)))
        if is_copy:
            continue
        if copy.step is None:
            detail = (
                "it stores no step, and is no numbered checkpoint again. Put its step in its name, as in model_step500."
            )
            problems.append(Problem(found.path, copy.run, None, None, "no_step", detail))
        elif original := survey.whereabouts.get(CheckpointId(copy.run, copy.step)):
            detail = (
                f"it and {original.location} both claim step {copy.step}, with different weights. "
                "Only that one was measured. Move one of them into a folder of its own."
            )
            problems.append(Problem(found.path, copy.run, copy.step, None, "conflict", detail))
    return rows, problems

"""`diff`."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ckptdiff.cli import options as shared
from ckptdiff.cli.output import print_records, say, warn, width
from ckptdiff.errors import CkptdiffError
from ckptdiff.render.files import PAGE_FORMATS, check_suffix
from ckptdiff.render.text import table, wrapped
from ckptdiff.wording import counted, safe

if TYPE_CHECKING:
    from ckptdiff.pairwise.api import DiffRequest
    from ckptdiff.pairwise.sides import Sides

UNWRAPPED = 10_000


class _Page(NamedTuple):
    path: Path
    sides: tuple[str, str]  # as they were typed


@click.command()
@click.argument("a", type=shared.PATH)
@click.argument("b", type=shared.PATH)
@click.option(
    "--match",
    type=shared.choice("name", "content"),
    default="name",
    help="Pair tensors by their names, or find where each of B's comes from by its values. [default: name]",
)
@click.option("--by", type=shared.choice("layer", "family"), help="Add the tensors up, for an overview.")
@click.option("--explain", is_flag=True, help="Say what kind of change each tensor has had.")
@shared.adapters_base
@shared.selection
@click.option("--rows", metavar="SEL", help="List the rows of this matrix that moved most.")
@click.option("--axis", metavar="N", default=0, help="With --rows: 0 for rows, 1 for columns.")
@click.option("--top", metavar="K", type=click.IntRange(1), help="How many of the largest changes the table shows.")
@click.option("--out", metavar="FILE.html", type=shared.PATH, help="Also write a page with charts and every tensor.")
@shared.together(shared.naming, shared.hardware, shared.form)
def diff(
    a: str,
    b: str,
    rename: Sequence[str],
    param_names: str | None,
    base: str | None,
    form: str,
    out: str | None,
    **options: Any,
) -> None:
    """Compare two checkpoints, and exit 1 if they differ.

    Each is a path, or a model's name on the hub, as org/model@revision. Against a whole model, a LoRA adapter stands
    for its base plus B·A.

    \b
    Examples:
      ckptdiff diff pretrained/ finetuned/ --explain
      ckptdiff diff adapter/ merged/ --base pretrained/
      ckptdiff diff pretrained/ finetuned/ --by layer
      ckptdiff diff pretrained/ finetuned/ --frozen 'encoder.layer.0.*'
      ckptdiff diff pretrained/ finetuned/ --rows word_embeddings
      ckptdiff diff original/ converted.onnx --match content
    """
    from ckptdiff.arguments import naming_of
    from ckptdiff.pairwise.api import DiffRequest
    from ckptdiff.pairwise.sides import open_sides

    request = DiffRequest(**options)
    if out is not None:
        check_suffix(Path(out), PAGE_FORMATS)
        if request.rows is not None:
            raise CkptdiffError("a page shows whole tensors, so --out takes no --rows. Use --format csv for those.")
    sides = open_sides(a, b, naming_of(rename, param_names), base)
    if request.rows is not None:
        sys.exit(_print_moved_rows(sides, request, form))
    sys.exit(_print_tensors(sides, request, form, None if out is None else _Page(Path(out), (a, b))))


def _print_tensors(sides: "Sides", request: "DiffRequest", form: str, page: _Page | None) -> bool:
    from ckptdiff.pairwise import compare, overview
    from ckptdiff.pairwise.api import TOP
    from ckptdiff.pairwise.merge_check import is_unsaved_table
    from ckptdiff.render.diff import adapters, by_name

    columns: Sequence[str]
    describe: Callable[[int], list[str]]
    lead: list[str] = []
    if request.match == "content":
        from ckptdiff.pairwise.content import matching
        from ckptdiff.render.diff.by_content import content_lines

        matched = matching.match_content(sides, request.device, request.threads)
        columns, found = matching.COLUMNS, matching.rows_of(matched, request.only, request.frozen)
        describe, remarks = partial(content_lines, matched, found, request.top or TOP), []
        counted_rows = found
    else:
        columns, found, merges, explanation = request.by_name(sides)
        lead = [*([adapters.merge_verdict(found, merges)] if merges else []), *explanation]
        describe = (lambda _: []) if merges else partial(by_name.diff_lines, found)
        counted_rows = [row for row in found if not (merges and is_unsaved_table(row))]
        remarks = [] if sides.adaptation else by_name.setting_lines(sides.a, sides.b, width())
    remarks += wrapped(adapters.base_sentence(sides.adaptation), width()) if sides.adaptation else []
    held = (by_name.frozen_lines(text, compare.frozen_rows(found, text), width()) for text in request.frozen)
    remarks = [*chain.from_iterable(held), *remarks]
    differs = by_name.differs(counted_rows) or any(row.get("is_odd") for row in found)
    if not differs and (unread := sides.unread(request.only)):
        differs, describe = True, partial(by_name.unread_lines, unread)
    if page:
        from ckptdiff.render.page.diff import write_diff_page

        write_diff_page(
            page.path, page.sides, [*map(safe, lead), *describe(UNWRAPPED), *remarks], found, differs, request.top
        )
        warn(f"Wrote {page.path}")
    groups = overview.grouped(found, request.by) if request.by else []
    if form != "table":
        print_records(overview.COLUMNS if request.by else columns, groups or found, form)
        for line in (*lead, *remarks):
            warn(line)
        return differs
    if request.by:
        listed = by_name.group_lines(groups, request.by, request.top)
    else:
        listed = by_name.change_lines(found, request.top or TOP)
    told = [line for sentence in lead for line in wrapped(sentence, width())]
    say(
        [*told, *([""] if told and request.explain else []), *describe(width()), *remarks, *listed],
        "yellow" if differs else "green",
    )
    return differs


def _print_moved_rows(sides: "Sides", request: "DiffRequest", form: str) -> bool:
    from ckptdiff.pairwise.moved_rows import COLUMNS

    matrices, noun = request.moved(sides), "column" if request.axis in (1, -1) else "row"
    for matrix in matrices:
        moved = matrix.n_rows - matrix.n_unmoved
        verdict = (
            f"{matrix.name}: {moved:,} of {counted(matrix.n_rows, noun)} moved, "
            f"and {matrix.n_unmoved:,} did not move at all."
        )
        if form != "table":
            warn(verdict)
            continue
        columns = [c for c in COLUMNS[1:6] if c != "token" or any(row[c] is not None for row in matrix.top)]
        listed = table(columns, [[row[column] for column in columns] for row in matrix.top], digits=4)
        say([*wrapped(verdict, width()), *(listed if matrix.top else [])], "blue")
    if form != "table":
        print_records(COLUMNS, (row for matrix in matrices for row in matrix.rows()), form)
    return any(matrix.top for matrix in matrices)

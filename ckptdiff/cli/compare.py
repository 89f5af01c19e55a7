"""`diff` and `inspect`, which need no store."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ckptdiff.cli import options as shared
from ckptdiff.cli.output import print_records, print_rows, say, warn, width
from ckptdiff.errors import CheckpointError, CkptdiffError
from ckptdiff.report.text import counted, table, wrapped

if TYPE_CHECKING:
    from ckptdiff.pairwise.compare import Sides

ROW_COLUMNS = ("name", "index", "token", "l2", "rel_l2", "n_changed", "n_rows", "n_unmoved")
TENSOR_COLUMNS = ("role", "name", "shape", "dtype", "numel", "is_buffer", "named_by", "layout", "step")


@click.command()
@click.argument("a", type=shared.PATH)
@click.argument("b", type=shared.PATH)
@shared.selection
@click.option("--rows", metavar="SEL", help="List the rows of this matrix that moved most.")
@click.option("--axis", metavar="N", default=0, help="With --rows: 0 for rows, 1 for columns.")
@click.option(
    "--top", metavar="K", type=click.IntRange(1), default=10, help="How many tensors or rows the table shows."
)
@shared.together(shared.naming, shared.hardware, shared.form)
def diff(
    a: str,
    b: str,
    only: Sequence[str],
    slices: Sequence[str],
    frozen: Sequence[str],
    rows: str | None,
    axis: int,
    top: int,
    rename: Sequence[str],
    param_names: str | None,
    device: str,
    threads: int | None,
    form: str,
) -> None:
    """Compare two checkpoints, and exit 1 if they differ.

    \b
    Examples:
      ckptdiff diff pretrained/ finetuned/ --frozen 'encoder.layer.0.*'
      ckptdiff diff pretrained/ finetuned/ --rows word_embeddings
    """
    from ckptdiff.arguments import naming_of
    from ckptdiff.pairwise.compare import COLUMNS, compare, frozen_rows, open_sides
    from ckptdiff.report.checkpoint_text import diff_lines, differs, frozen_lines, setting_lines

    sides = open_sides(a, b, naming_of(rename, param_names))
    if rows is not None:
        sys.exit(_print_moved_rows(sides, rows, axis, top, form))
    found = compare(sides, only, [*(slices), *(frozen)], device, threads)
    remarks = [line for text in frozen for line in frozen_lines(text, frozen_rows(found, text), width())]
    remarks += setting_lines(sides.a, sides.b, width())
    if form == "table":
        verdict, *details = diff_lines(found, top, width())
        blank = details.index("") if "" in details else len(details)
        say([verdict, *details[:blank], *remarks, *details[blank:]], "yellow" if differs(found) else "green")
    else:
        print_records(COLUMNS, found, form)
        for line in remarks:
            warn(line)
    sys.exit(differs(found))


def _print_moved_rows(sides: "Sides", selector: str, axis: int, top: int, form: str) -> bool:
    from ckptdiff.pairwise.moved_rows import moved_rows

    matrices, noun = moved_rows(sides, selector, axis, top), "column" if axis in (1, -1) else "row"
    for matrix in matrices:
        moved = matrix.n_rows - matrix.n_unmoved
        verdict = (
            f"{matrix.name}: {moved:,} of {counted(matrix.n_rows, noun)} moved, "
            f"and {matrix.n_unmoved:,} did not move at all."
        )
        if form != "table":
            warn(verdict)
            continue
        columns = [c for c in ROW_COLUMNS[1:6] if c != "token" or any(row[c] is not None for row in matrix.top)]
        listed = table(columns, [[row[column] for column in columns] for row in matrix.top], digits=4)
        say([*wrapped(verdict, width()), *(listed if matrix.top else [])], "blue")
    if form != "table":
        print_records(
            ROW_COLUMNS,
            (row | {"n_rows": m.n_rows, "n_unmoved": m.n_unmoved} for m in matrices for row in m.top),
            form,
        )
    return any(matrix.top for matrix in matrices)


@click.command()
@click.argument("checkpoint", type=shared.PATH)
@shared.together(shared.naming, shared.form)
def inspect(checkpoint: str, rename: Sequence[str], param_names: str | None, form: str) -> None:
    """Show what is in a checkpoint, from its header alone.

    With --format csv or json, it lists every tensor.

    \b
    Example:
      ckptdiff inspect runs/seed1/checkpoint-500
    """
    from ckptdiff.arguments import naming_of
    from ckptdiff.discover.places import Stored, place_of
    from ckptdiff.discover.walk import one_source
    from ckptdiff.formats.files import absolute
    from ckptdiff.formats.index import open_checkpoint
    from ckptdiff.report.checkpoint_text import inspect_lines

    source = one_source(absolute(checkpoint))
    try:
        found = open_checkpoint(source, naming_of(rename, param_names), find_copies=False)
    except CheckpointError as error:
        raise CkptdiffError(f"{source.path}: {error}") from error
    place = place_of(source.path, source, Stored(found.facts.step, found.optimizer_step, found.facts.epoch))
    if form == "table":
        say(inspect_lines(found, place.run, place.step, width()))
        return
    named_by = {name: state.named_by for name, state in found.states.items()}
    tensors = [
        (
            role,
            name,
            list(t.shape),
            t.dtype.name,
            t.numel,
            name in found.buffers,
            named_by.get(name),
            found.layout,
            place.step,
        )
        for role, of_role in found.tensors.items()
        for name, t in of_role.items()
    ]
    print_rows(TENSOR_COLUMNS, tensors, form)

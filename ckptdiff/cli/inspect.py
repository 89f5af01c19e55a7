"""`inspect`."""

from collections.abc import Sequence

import click

from ckptdiff.cli import options as shared
from ckptdiff.cli.output import print_rows, say, width

TENSOR_COLUMNS = ("role", "name", "shape", "dtype", "numel", "is_buffer", "named_by", "layout", "step")


@click.command()
@click.argument("checkpoint", type=shared.PATH)
@shared.together(shared.naming, shared.form)
def inspect(checkpoint: str, rename: Sequence[str], param_names: str | None, form: str) -> None:
    """Show what is in a checkpoint, and why it is read so. It reads headers and a few values.

    With --format csv or json, it lists every tensor.

    \b
    Example:
      ckptdiff inspect runs/seed1/checkpoint-500
    """
    from ckptdiff.arguments import naming_of
    from ckptdiff.catalog.listing import among_its_siblings
    from ckptdiff.discover.hub import located
    from ckptdiff.discover.places import Counters, place_of
    from ckptdiff.discover.walk import one_source
    from ckptdiff.formats.index import open_checkpoint
    from ckptdiff.pairwise.sides import blaming
    from ckptdiff.render.checkpoint_text import inspect_lines

    naming = naming_of(rename, param_names)
    listed = among_its_siblings(one_source(located(checkpoint)), naming)
    with blaming(listed.source):
        found = open_checkpoint(listed.source, naming, find_copies=False)
    counters = Counters(found.facts.step, found.optimizer_step, found.facts.epoch)
    place = place_of(listed.root, listed.source, counters, listed.context)
    if form == "table":
        say(inspect_lines(found, place, listed.context.evidence, width()))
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

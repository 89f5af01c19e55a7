"""`verify`."""

import sys

import click

from ckptdiff.cli import options as shared
from ckptdiff.cli.output import say, width
from ckptdiff.render.text import wrapped
from ckptdiff.wording import counted


@click.command()
@click.option("--repair", is_flag=True, help="Rebuild what can be, and mark what a scan can measure again.")
@shared.store
def verify(repair: bool, store: str | None) -> None:
    """Check the store's files, and exit 1 if any is damaged.

    \b
    Examples:
      ckptdiff verify
      ckptdiff verify --repair && ckptdiff scan runs/
    """
    from ckptdiff.store import repair as repairing
    from ckptdiff.store import verify as verifying
    from ckptdiff.store.manifest import store_volume

    volume = store_volume(store)
    done = repairing.repair(volume) if repair else []
    faults, checked = verifying.verify(volume)
    if faults:
        verdict = f"The store has {counted(len(faults), 'fault')}."
        way_out = "Restore it from a backup if you have one. If not, run `ckptdiff verify --repair`."
        if repair:
            way_out = "--repair cannot mend these. Restore the store from a backup, or `ckptdiff forget` those runs."
        lines = [*faults, *done, checked, way_out]
    else:
        verdict, lines = "The store was repaired." if done else "The store's files are sound.", [*done, checked]
    colour = "red" if faults else "yellow" if done else "green"
    say([verdict, *(line for sentence in lines for line in wrapped(sentence, width()))], colour)
    sys.exit(bool(faults))

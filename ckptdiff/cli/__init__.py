"""The command line: a thin skin. Each command imports what it needs when it runs, so `--help` is quick."""

import gc
import io
import logging
import signal
import sys
from types import FrameType

from ckptdiff.cli.app import app
from ckptdiff.cli.output import MessageHandler, warn
from ckptdiff.errors import CkptdiffError

__all__ = ["main"]


def main() -> None:
    logging.getLogger("ckptdiff").addHandler(MessageHandler())
    logging.getLogger("ckptdiff").propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that the locale cannot spell
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    # Imports and indexes make many objects and few cycles. Collecting less often, and not at exit, is quicker.
    gc.set_threshold(200_000, 20, 50)
    try:
        app(prog_name="ckptdiff")
    except CkptdiffError as error:
        warn(f"ckptdiff: {error}")
        sys.exit(2)
    finally:
        if "triton" not in sys.modules:  # it reports what was not collected as leaks
            gc.freeze()


def _stop(number: int, _: FrameType | None) -> None:
    """Unwind, so that half-written files are removed, and exit with the shell's status for the signal."""
    sys.exit(128 + number)

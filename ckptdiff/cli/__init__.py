"""The command line: a thin skin. Each command imports what it needs when it runs, so `--help` is quick."""

import logging
import os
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
    signal.signal(signal.SIGTERM, _stop)
    try:
        app(prog_name="ckptdiff")
    except CkptdiffError as error:
        warn(f"ckptdiff: {error}")
        sys.exit(2)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _stop(number: int, _: FrameType | None) -> None:
    """Unwind as Ctrl-C does, so that half-written files are removed."""
    sys.exit(128 + number)

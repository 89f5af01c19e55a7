"""The command line: a thin skin. Each command imports what it needs when it runs, so `--help` is quick."""

import gc
import io
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from ckptdiff.cli.app import app
from ckptdiff.cli.output import warn

__all__ = ["main"]


def main() -> None:
    if sys.stdout is None:
        warn("ckptdiff: standard output is closed. Send it to a file, or to /dev/null.")
        sys.exit(2)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that the locale cannot spell
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    sys.unraisablehook = _stop_again
    # Imports and indexes make many objects and few cycles. Collecting less often, and not at exit, is quicker.
    gc.set_threshold(500_000, 20, 50)
    try:
        _run()
    except BrokenPipeError:  # as under `| head`, whose user needs no message
        _fail("")
    except OSError as error:
        what = error.filename or "cannot write the output"
        _fail(f"ckptdiff: {what}: {error.strerror or error}. Check the path, its permissions and the free space.")
    except Exception:  # noqa: BLE001 - Python's own status would be 1, which means a finding
        _fail(f"{traceback.format_exc()}ckptdiff: this is a bug. Please report it.")
    finally:
        if "triton" not in sys.modules:  # it reports what was not collected as leaks
            gc.freeze()


def _run() -> None:
    try:
        app(prog_name="ckptdiff")
    except SystemExit as exit:
        if exit.code == 2:
            _fail("")
        raise
    finally:
        sys.stdout.flush()


def _fail(message: str) -> NoReturn:
    with suppress(OSError):
        if message:
            warn(message)
    # What could not be written must not be tried again at exit, where a failure would change the status.
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(2)


def _stop(number: int, _: FrameType | None) -> None:
    """Unwind, so that half-written files are removed, and exit with the shell's status for the signal."""
    sys.exit(128 + number)


def _stop_again(ignored: "sys.UnraisableHookArgs") -> None:
    """A signal that arrives while a finaliser runs is raised there, and Python then drops it."""
    if isinstance(stop := ignored.exc_value, SystemExit) and isinstance(stop.code, int) and stop.code > 128:
        threading.Timer(0.01, os.kill, (os.getpid(), stop.code - 128)).start()
    else:
        sys.__unraisablehook__(ignored)

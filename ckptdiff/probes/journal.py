"""Hand each recorded step to a writer process, which outlives a crash of the training."""

import atexit
import json
import os
import subprocess
import sys
import time
from contextlib import suppress

END = b"end\n"


class Journal:
    def __init__(self, store: str, run: str) -> None:
        self._store, self._run = store, run
        self._writer: subprocess.Popen[bytes] | None = None

    def write(self, step: int, grad_norm: float, snr: float | None) -> None:
        if self._writer is None:
            # In a session of its own, so that Ctrl-C and a kill of the training's group do not reach it.
            command = [sys.executable, "-P", "-m", "ckptdiff.store.follow", self._store]
            self._writer = subprocess.Popen(
                command, 0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
            )
            atexit.register(self._close, self._writer, os.getpid())
        assert self._writer.stdin is not None
        self._writer.stdin.write(json.dumps([self._run, step, time.time_ns(), grad_norm, snr]).encode() + b"\n")

    @staticmethod
    def _close(writer: "subprocess.Popen[bytes]", owner: int) -> None:
        # Forked data loaders hold the pipe open too, so its end has to be said.
        if os.getpid() == owner and writer.stdin is not None:
            with suppress(OSError):
                writer.stdin.write(END)
            writer.wait()

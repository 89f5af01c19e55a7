"""`flow run` with a server up, against `scan`."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from unittest.mock import patch

import ckptdiff.flows  # noqa: F401 - turns telemetry off

from benchmarks.study import Figure
from benchmarks.timing import CKPTDIFF, Scratch, best


def flow(scratch: Scratch) -> Iterator[Figure]:
    with scratch.data("study") as root, server(scratch):
        commands = (
            [sys.executable, "-c", "from prefect import flow, task"],
            [CKPTDIFF, "flow", "run", *scratch.scan(root)[2:]],
            scratch.scan(root),
        )
        importing, run, scan = best(*commands, before=scratch.empty_store)
        [summary] = best([CKPTDIFF, "summary", "--store", scratch.store])
    ratio = (run.seconds - importing.seconds) / scan.seconds
    parts = f"importing takes {importing.seconds:.1f} s, and `summary` {summary.seconds:.1f} s"
    yield "`flow run` against `scan`, less importing Prefect", f"{ratio:.1f}× ({run.seconds:.1f} s; {parts})", "1.3×"


@contextmanager
def server(scratch: Scratch) -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    url = f"http://127.0.0.1:{port}/api"
    with patch.dict(os.environ, PREFECT_HOME=str(scratch.folder / "prefect"), PREFECT_API_URL=url):
        command = [CKPTDIFF.with_name("prefect"), "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True)
        try:
            while process.poll() is None and not _answers(url):
                time.sleep(1)
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def _answers(url: str) -> bool:
    with suppress(OSError):
        return urllib.request.urlopen(f"{url}/health").status == 200
    return False

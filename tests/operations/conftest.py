"""Real servers on loopback."""

import os
import signal
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

import pytest
from product import BIN, free_port, wait_for


@pytest.fixture(scope="session")
def running():
    @contextmanager
    def start(*command, **options):
        """A process and all that it starts, until the block ends."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(list(map(str, command)), start_new_session=True, **quiet | options)
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    return start


@pytest.fixture(scope="session")
def prefect_api(running, tmp_path_factory):
    """One `prefect server start` for all tests, and the environment that leads to it."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    settings = {
        "PREFECT_HOME": str(tmp_path_factory.mktemp("prefect")),
        "PREFECT_API_URL": url,
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "1",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "0.2",
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
    }

    def is_up():
        with suppress(OSError):
            return urllib.request.urlopen(f"{url}/health").status == 200

    with running(
        BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui", env=os.environ | settings
    ):
        wait_for(is_up, 180)
        yield settings

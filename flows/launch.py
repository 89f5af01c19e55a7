"""Start the flow from the command line: once, or on a schedule."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.types.entrypoint import EntrypointType

from ckptdiff.errors import CkptdiffError, require
from ckptdiff.formats.files import absolute, exists, is_remote
from ckptdiff.measure.workers import devices
from ckptdiff.pipeline.options import ScanOptions
from ckptdiff.pipeline.scanning import ScanResult
from ckptdiff.store.manifest import store_volume

from .scan import IncompleteScan, scan_flow

log = logging.getLogger(__name__)

PATHS = ("base", "param_names", "labels", "keep_reference", "metrics")
START_A_SERVER = "Run `prefect server start`, and set PREFECT_API_URL=http://127.0.0.1:4200/api."


def run_once(options: ScanOptions, dask: str | None, strict: bool) -> ScanResult:
    parameters = _parameters(options, dask, strict)
    # Prefect would log a traceback for what the command line says in one sentence.
    logging.getLogger("prefect").setLevel(logging.CRITICAL)
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with _server():
        try:
            result: ScanResult = scan_flow(**parameters)
        except IncompleteScan as incomplete:
            return incomplete.result
        return result


def serve(options: ScanOptions, cron: str, name: str, dask: str | None, strict: bool) -> None:
    parameters = _parameters(options, dask, strict)
    try:
        CronSchedule(cron=cron)
    except ValueError as error:
        raise CkptdiffError(f"--cron {cron!r} is no cron expression. Write it like '0 3 * * *'.") from error
    if not PREFECT_API_URL.value():
        raise CkptdiffError(f"a schedule fires only against a Prefect server. {START_A_SERVER}")
    _check_server()
    one_at_a_time = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
    scan_flow.serve(
        name,
        cron=cron,
        parameters=parameters,
        global_limit=one_at_a_time,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _parameters(options: ScanOptions, dask: str | None, strict: bool) -> dict[str, Any]:
    """With absolute paths, for a run in another process. What is plainly wrong is refused before a server starts."""
    roots = [absolute(root) for root in options.roots]
    for root in roots:
        if not is_remote(root) and not exists(root):
            raise CkptdiffError(f"{root} does not exist. Check the path.")
    options.selectors()
    if dask:
        require("prefect_dask", "dask")
    elif options.device.startswith("cuda"):
        devices(options.device)
    given = {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(options).items()}
    paths = {name: absolute(path) for name in PATHS if (path := getattr(options, name)) is not None}
    return (
        given | paths | {"roots": roots, "store": store_volume(options.store).location, "dask": dask, "strict": strict}
    )


def _check_server() -> None:
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise CkptdiffError(f"no Prefect server answers at PREFECT_API_URL. {START_A_SERVER}")


@contextmanager
def _server() -> Iterator[None]:
    """The user's server, or a temporary one on loopback, by its URL so that local Dask workers reach it too."""
    if PREFECT_API_URL.value():
        _check_server()
        yield
        return
    from prefect.server.api.server import SubprocessASGIServer

    log.warning("Starting a temporary Prefect server. `ckptdiff scan` does the same job without one.")
    server = SubprocessASGIServer()
    server.start()  # it is stopped at exit, after Prefect has sent its last events
    with temporary_settings({PREFECT_API_URL: server.api_url}):
        yield

"""Start the flow from the command line: once, or on a schedule."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from zoneinfo import available_timezones

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.schedules import Cron
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.types.entrypoint import EntrypointType

from ckptdiff.answers.diagnosis import Policy
from ckptdiff.derive.session import check_thresholds
from ckptdiff.errors import CkptdiffError, require
from ckptdiff.formats.files import absolute, exists, is_remote
from ckptdiff.kernels.devices import backends
from ckptdiff.options import FlowOptions, ScanOptions, declared
from ckptdiff.pipeline.remembered import turned_off
from ckptdiff.pipeline.request import check_values
from ckptdiff.spelling import nearest
from ckptdiff.store.manifest import store_volume

from .scan import FailedRun, FlowResult, report_path, scan_flow

log = logging.getLogger(__name__)

START_A_SERVER = "Run `prefect server start`, and set PREFECT_API_URL=http://127.0.0.1:4200/api."


def run_once(options: ScanOptions, duties: FlowOptions) -> FlowResult:
    parameters = _parameters(options, duties)
    # Prefect would print a traceback for what the command line says in one sentence. The server still gets the log.
    for console in logging.getLogger().handlers:
        console.setLevel(logging.CRITICAL)
    with _server():
        try:
            result: FlowResult = scan_flow(**parameters)
        except FailedRun as failed:
            return failed.result
        return result


def serve(options: ScanOptions, duties: FlowOptions, cron: str, timezone: str, name: str) -> None:
    parameters = _parameters(options, duties)
    zones = {zone.lower(): zone for zone in available_timezones() | {"UTC"}}
    if (zone := zones.get(timezone.lower())) is None:
        near = ", ".join(nearest(timezone, sorted(zones.values())))
        raise CkptdiffError(f"--timezone {timezone} is no time zone. Write it like Europe/Paris. The nearest: {near}.")
    try:
        schedule = Cron(cron, timezone=zone)
    except ValueError as error:
        raise CkptdiffError(f"--cron {cron!r} is no cron expression. Write it like '0 3 * * *'.") from error
    if not PREFECT_API_URL.value():
        raise CkptdiffError(f"a schedule fires only against a Prefect server. {START_A_SERVER}")
    _check_server()
    one_at_a_time = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
    scan_flow.serve(
        name,
        schedule=schedule,
        parameters=parameters,
        global_limit=one_at_a_time,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _parameters(options: ScanOptions, duties: FlowOptions) -> dict[str, Any]:
    """With absolute paths, for a run in another process. What is plainly wrong is refused before a server starts."""
    roots = [absolute(root) for root in options.roots]
    for root in roots:
        if not is_remote(root) and not exists(root):
            raise CkptdiffError(f"{root} does not exist. Check the path.")
    check_values(options)
    turned_off(options)
    if duties.dask:
        require("prefect_dask", "dask")
    elif options.device.startswith("cuda"):
        backends(options.device)
    Policy.read(duties.accept, duties.rules)
    check_thresholds(duties.thresholds or {})
    if duties.report is not None:
        report_path(duties.report)
    given = {
        name: absolute(value) if option.is_path and value is not None else list(value) if option.repeats else value
        for record, its_options in ((options, declared(ScanOptions)), (duties, declared(FlowOptions)))
        for name, option in its_options.items()
        for value in [getattr(record, name)]
    }
    return given | {"roots": roots, "store": store_volume(options.store).location}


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

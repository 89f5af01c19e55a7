"""A scan in one process."""

from collections.abc import Iterable

from ckptdiff.arguments import Location, listed
from ckptdiff.measure.workers import devices, measure_here
from ckptdiff.pipeline.options import ScanOptions
from ckptdiff.pipeline.session import ScanResult, ScanSession
from ckptdiff.progress import Meter

__all__ = ["ScanResult", "run_scan", "scan"]


def scan(
    root: Location | Iterable[Location],
    store: Location | None = None,
    *,
    only: str | Iterable[str] = (),
    slices: str | Iterable[str] = (),
    frozen: str | Iterable[str] = (),
    base: Location | None = None,
    baseline: str | None = None,
    pairs: str | None = None,
    rename: str | Iterable[str] = (),
    param_names: Location | None = None,
    cohort: str | None = None,
    labels: Location | None = None,
    spectra: bool = False,
    keep_reference: Location | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> ScanResult:
    """Measure what is new under one folder or several, as `ckptdiff scan` does with the same options.

    Raises `CkptdiffError` where the command would exit with status 2.
    """
    options = ScanOptions(
        *(listed(root), store, listed(only), listed(slices), listed(frozen), base, baseline, pairs),
        *(listed(rename), param_names, cohort, labels, spectra, keep_reference, device, threads),
    )
    return run_scan(options)


def run_scan(options: ScanOptions) -> ScanResult:
    if options.device.startswith("cuda"):
        devices(options.device)  # refuse before anything is read, also when nothing is new
    with Meter() as meter:
        session = ScanSession(options, meter.opened)
        if units := list(session.collector.units()):
            pool = devices(options.device)
            meter.expect(sum(unit.nbytes for unit in units))
            for unit, result in measure_here(units, pool, session.cache, options.threads, meter.advance):
                session.collector.accept(unit, result)
        return session.finish()

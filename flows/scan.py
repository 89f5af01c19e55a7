"""The flow. Its typed parameters and their descriptions are the form in Prefect's UI."""

from functools import partial
from typing import Literal

from prefect import flow

from ckptdiff.errors import CkptdiffError
from ckptdiff.pipeline.options import ScanOptions
from ckptdiff.pipeline.scanning import ScanResult, run_scan

from .announce import announce
from .units import measure_all

__all__ = ["scan_flow"]


class IncompleteScan(CkptdiffError):
    """Fails the flow run, after all that could be measured was committed."""

    def __init__(self, result: ScanResult) -> None:
        super().__init__(f"{result.failed_units} units failed, and there are {len(result.problems)} problems")
        self.result = result


@flow(name="ckptdiff-scan", persist_result=False)
def scan_flow(
    roots: list[str],
    store: str | None = None,
    only: list[str] | None = None,
    slices: list[str] | None = None,
    frozen: list[str] | None = None,
    base: str | None = None,
    baseline: str | None = None,
    pairs: Literal["all", "baseline", "none"] | None = None,
    rename: list[str] | None = None,
    param_names: str | None = None,
    cohort: str | None = None,
    labels: str | None = None,
    spectra: bool = False,
    keep_reference: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    unit_mb: float = 8192,
    dask: str | None = None,
    strict: bool = False,
    exclude: list[str] | None = None,
    metrics: str | None = None,
) -> ScanResult:
    """Measure the checkpoints that are new, and announce what was found.

    Args:
        roots: Folders or URLs that hold training runs.
        store: The folder or s3:// URL that keeps the results.
        only: Read only the tensors that these substrings or globs name.
        slices: Also measure these slices, such as proj.weight[:, 36:].
        frozen: Tensors or slices that must not change.
        base: A checkpoint to compare every other with.
        baseline: The run that the others are compared with, when not all pairs are.
        pairs: Which runs to compare. By default all, up to 16 runs.
        rename: PATTERN=REPLACEMENT rules for tensor names.
        param_names: A file with the parameters' names in the optimizer's order.
        cohort: A regular expression for the part of a run's name that is its cohort.
        labels: A CSV file with the columns run and cohort.
        spectra: Also take the singular values of each matrix and of its change.
        keep_reference: A folder in which to keep each run's first and latest weights.
        device: auto, cpu, cuda or cuda:N.
        threads: Reader threads. By default, one for each core.
        unit_mb: The size of a unit of work, in MB.
        dask: The address of a Dask scheduler to measure on.
        strict: Fail the run if anything was left out.
        exclude: Globs of files and folders to leave out.
        metrics: A CSV or parquet table of run, step and values, from evaluations done elsewhere.
    """
    options = ScanOptions(
        roots,
        store,
        only=only or (),
        slices=slices or (),
        frozen=frozen or (),
        base=base,
        baseline=baseline,
        pairs=pairs,
        rename=rename or (),
        param_names=param_names,
        cohort=cohort,
        labels=labels,
        spectra=spectra,
        keep_reference=keep_reference,
        device=device,
        threads=threads,
        unit_mb=unit_mb,
        exclude=exclude or (),
        metrics=metrics,
    )
    result = run_scan(options, partial(measure_all, dask=dask))
    announce(result.store)
    if result.failed_units or (strict and result.problems):
        raise IncompleteScan(result)
    return result

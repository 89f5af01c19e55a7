"""What a scan can be told, checked before anything is read."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from ckptdiff.arguments import Location
from ckptdiff.catalog.entry import without_covered
from ckptdiff.errors import CkptdiffError
from ckptdiff.kernels.devices import check_spelling, check_threads
from ckptdiff.records import EVERYTHING
from ckptdiff.selectors import Selector

PAIR_MODES = ("all", "baseline", "none")


@dataclass(frozen=True, slots=True)
class ScanOptions:
    """Each is the flag of the same name. `docs/commands.md` says what they do."""

    roots: Sequence[Location]
    store: Location | None = None
    _: KW_ONLY
    only: Sequence[str] = ()
    slices: Sequence[str] = ()
    frozen: Sequence[str] = ()
    base: Location | None = None
    baseline: str | None = None
    pairs: str | None = None
    rename: Sequence[str] = ()
    param_names: Location | None = None
    cohort: str | None = None
    labels: Location | None = None
    spectra: bool = False
    keep_reference: Location | None = None
    device: str = "auto"
    threads: int | None = None
    unit_mb: float = 8192
    exclude: Sequence[str] = ()
    metrics: Location | None = None

    def __post_init__(self) -> None:
        check_spelling(self.device)
        if not self.roots:
            raise CkptdiffError("no folder was given. Name the one that holds your runs: ckptdiff scan runs/")
        if self.pairs not in (None, *PAIR_MODES):
            raise CkptdiffError(f"--pairs {self.pairs} is none of {', '.join(PAIR_MODES)}.")
        check_threads(self.threads)
        if not 0 < self.unit_mb < 2**40:
            raise CkptdiffError(f"--unit-mb {self.unit_mb} is no size. Give a positive number, such as 8192.")
        for text in self.slices:
            if not Selector.parse(text).suffix:
                raise CkptdiffError(f"--slice {text!r} has no slice. Write it like '{text}[:, 36:]', or use --only.")

    def selectors(self) -> tuple[str, ...]:
        """What is to be measured. What is declared frozen must be, to be checked."""
        given = {str(Selector.parse(text)) for text in (*self.only, *self.slices, *self.frozen)}
        return without_covered(given if self.only else {EVERYTHING, *given})

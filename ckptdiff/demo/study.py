"""The six runs of the demo."""

from collections.abc import Callable
from pathlib import Path

from ckptdiff.demo.trainer import Config, train
from ckptdiff.errors import CkptdiffError

RUNS = {
    "seed1": Config(seed=1, data_seed=1),
    "seed2": Config(seed=2, data_seed=2),
    "seed3": Config(seed=3, data_seed=3),
    "seed1_rerun": Config(seed=1, data_seed=1),
    "seed1_shuffled": Config(seed=1, data_seed=4),
    "seed2_resumed": Config(seed=2, data_seed=5),
}
RESUMES = {"seed2_resumed": "seed2/step120.pt"}


def train_study(root: Path, tell: Callable[[str], None]) -> None:
    """Runs that are already there are kept."""
    for index, (run, config) in enumerate(RUNS.items(), 1):
        if not (root / run / f"step{config.steps}.pt").exists():
            tell(f"Training {run} ({index} of {len(RUNS)})")
            try:
                train(config, root / run, root / RESUMES[run] if run in RESUMES else None)
            except OSError as error:
                raise CkptdiffError(f"cannot write {root / run}: {error.strerror}. Choose another folder.") from error

"""How often the tests across seeds find a difference where there is none, and where there is one."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import product

from benchmarks.study import Figure
from benchmarks.timing import Scratch

N_SWEEPS = 40
LEVELS = {"whole": "the whole model", "groups": "any layer or family", "tensors": "any tensor", "logged": "val_loss"}
REMARKS = {"odd": "an oddest seed beyond chance", "linked": "a statistic that goes with a random metric"}


def seeds(scratch: Scratch) -> Iterator[Figure]:
    folder = scratch.folder / "sweeps"
    shutil.rmtree(folder, ignore_errors=True)
    command = [sys.executable, "-m", "benchmarks.studies.sweeps", folder, str(N_SWEEPS)]
    trials = list(map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()))
    for truth, test, n in product(("same", "faster"), ("paired", "welch"), (3, 5)):
        alike = [t for t in trials if (t.get("truth"), t.get("test"), t["n"]) == (truth, test, n)]
        shares = (f"{words} {sum(t[level] for t in alike) / len(alike):.1%}" for level, words in LEVELS.items())
        yield f"{truth}, {test}, {n} seeds, {len(alike)} trials", ", ".join(shares), "5%" if truth == "same" else ""
    for (remark, words), n in product(REMARKS.items(), (3, 5)):
        made = [t[remark] for t in trials if remark in t and t["n"] == n]
        yield f"{words}, {n} seeds", f"{sum(made)} of {len(made)}", "5%"

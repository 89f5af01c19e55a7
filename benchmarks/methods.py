"""Each method of an opened store, as a notebook calls it. `python -m benchmarks.methods STORE` prints their seconds."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.study import Figure
from benchmarks.timing import Scratch, once

CALLS = {
    "runs": (),
    "summary": (),
    "findings": (),
    "timeline": ("lr0/seed0",),
    "seeds": (),
    "cohorts": (),
    "cohort_pairs": (),
    "plot": ("sweep", "loss"),
    "sql": ("from seed_spread where metric = 'drift' and step = 1000",),
}


def methods(scratch: Scratch) -> Iterator[Figure]:
    with scratch.data("sweep-24", 15) as root:
        scratch.empty_store()
        once(scratch.scan(root))
    yield from of_store(scratch.store, "15 runs")


def of_store(store: Path, size: str) -> Iterator[Figure]:
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.methods", store])
    for name, (first, again) in json.loads(printed).items():
        yield f"`{name}` in Python, {size}: first, and again", f"{first:.2f} and {again:.2f} s", ""


if __name__ == "__main__":
    import shutil

    import ckptdiff

    shutil.rmtree(Path(sys.argv[1]) / "derived", ignore_errors=True)
    opened, seconds = ckptdiff.open_store(sys.argv[1]), {name: [] for name in CALLS}
    for name, arguments in CALLS.items():
        for _ in range(2):
            start = time.perf_counter()
            getattr(opened, name)(*arguments)._repr_html_()
            seconds[name].append(time.perf_counter() - start)
    print(json.dumps(seconds))

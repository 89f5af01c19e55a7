"""`python -m benchmarks SCRATCH_DIR [NAME...]` prints the figures of docs/performance.md. It needs 15 GB of disk.

With `--trials` it counts how often the product's conclusions are wrong instead, which no machine's speed changes.
"""

import argparse
import importlib
import multiprocessing
import sys
from pathlib import Path

from benchmarks.timing import Scratch

TIMINGS = {
    "study": "study",
    "flow": "flow",
    "evidence": "findings",
    **dict.fromkeys(("diff", "explain", "small"), "commands"),
    **dict.fromkeys(("load", "average"), "loading"),
    "methods": "methods",
    "scoring": "scoring",
    "matching": "matching",
    "watch": "watching",
    "similar": "similarity",
    **dict.fromkeys(("sizes", "many", "report", "crowded", "experts"), "scale"),
    **dict.fromkeys(("answers", "runs"), "answers"),
    **dict.fromkeys(("steps", "logs"), "history"),
    "gpu": "gpu",
}
TRIALS = {
    "retraining": "history",
    "restarts": "history",
    "verdicts": "verdicts",
    "findings": "findings",
    "seeds": "seeds",
    "ranking": "ranking",
}
MODULES = TIMINGS | TRIALS


def print_figures(name: str, scratch: Scratch) -> None:
    for figure in getattr(importlib.import_module(f"benchmarks.{MODULES[name]}"), name)(scratch):
        print("|", " | ".join(figure), "|", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scratch", type=Path)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODULES))
parser.add_argument("--trials", action="store_true", help=f"run {', '.join(TRIALS)}")
arguments = parser.parse_args()
if unknown := set(arguments.names) - MODULES.keys():
    parser.error(f"there is no benchmark {unknown.pop()}")
arguments.scratch.mkdir(parents=True, exist_ok=True)
print("| what | measured | target |\n|---|---|---|", flush=True)
for each in [*arguments.names, *(TRIALS if arguments.trials else ())] or TIMINGS:
    # In a process of its own, since what one benchmark imports would hide the peak memory that the next one measures.
    process = multiprocessing.get_context("fork").Process(
        target=print_figures, args=(each, Scratch(arguments.scratch.absolute()))
    )
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"The benchmark {each} failed.")

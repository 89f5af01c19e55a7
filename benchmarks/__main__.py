"""`python -m benchmarks SCRATCH_DIR [NAME...]` prints the figures of docs/performance.md. It needs 15 GB of disk.

With `--trials` it counts how often the product's conclusions are wrong instead, which no machine's speed changes.
"""

import argparse
import importlib
from pathlib import Path

from benchmarks.timing import Scratch

# The module of each is imported at its turn: `verdicts` imports torch, which would hide the others' peak memory.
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

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scratch", type=Path)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODULES))
parser.add_argument("--trials", action="store_true", help=f"run {', '.join(TRIALS)}")
arguments = parser.parse_args()
if unknown := set(arguments.names) - MODULES.keys():
    parser.error(f"there is no benchmark {unknown.pop()}")
arguments.scratch.mkdir(parents=True, exist_ok=True)
print("| what | measured | target |\n|---|---|---|")
for name in [*arguments.names, *(TRIALS if arguments.trials else ())] or TIMINGS:
    benchmark = getattr(importlib.import_module(f"benchmarks.{MODULES[name]}"), name)
    for figure in benchmark(Scratch(arguments.scratch.absolute())):
        print("|", " | ".join(figure), "|", flush=True)

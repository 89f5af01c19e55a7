"""`diff` against its peers, and the small commands."""

import runpy
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.study import Figure
from benchmarks.timing import CKPTDIFF, Scratch, best, once, rival
from ckptdiff.discover.hub import located

PROJECT = Path(__file__).parents[1]
PEERS = ("mergelens==2.0.3", "weightscope==0.4.3", "modeldelta==0.4.4", "ckptkit==0.3.0")


def diff(scratch: Scratch) -> Iterator[Figure]:
    peers = scratch.folder / "peers" / "bin"
    if not (peers / "ckptkit").exists():
        subprocess.run([sys.executable, "-m", "venv", peers.parent], check=True)
        torch = next(line for line in (PROJECT / "requirements.lock").read_text().split() if line.startswith("torch=="))
        subprocess.run([peers / "pip", "install", "--quiet", torch, *PEERS], check=True)
    example = runpy.run_path(str(PROJECT / "examples" / "distilbert.py"))
    distilbert = [Path(located(example[side])) for side in ("BASE", "TUNED")]
    with scratch.data("pair") as pair:
        for what, (a, b), target in (
            ("DistilBERT", distilbert, "2×"),
            ("2 GB in bf16", (pair / "a", pair / "b"), "5×"),
        ):
            cheapest = ("-m", "l2_distance", "-m", "cosine_similarity", "--no-strategy")
            others = {
                "a safetensors loop": rival("loop", a, b),
                PEERS[0]: [peers / "mergelens", "compare", a, b, *cheapest],
                PEERS[1]: [peers / "weightscope", "diff", a, b],
            }
            others[PEERS[3]] = [peers / "ckptkit", "diff", a / "model.safetensors", b / "model.safetensors"]
            ours, *theirs = best([CKPTDIFF, "diff", a, b, "--device", "cpu"], *others.values(), rounds=2)
            slowest = once([peers / "modeldelta", a, b, "--top-k", 1])
            for name, cost in zip([*others, PEERS[2]], [*theirs, slowest], strict=True):
                yield (
                    f"`diff` of {what} ({ours.seconds:.2f} s), faster than {name}",
                    f"{cost.seconds / ours.seconds:.1f}×",
                    "" if name == PEERS[3] else target,  # which reads the headers, and no value
                )


def explain(scratch: Scratch) -> Iterator[Figure]:
    example = runpy.run_path(str(PROJECT / "examples" / "distilbert.py"))
    with scratch.data("pair") as pair:
        models = {
            "DistilBERT": [located(example[side]) for side in ("BASE", "TUNED")],
            "2 GB in bf16": [str(pair / side) for side in "ab"],
        }
        for what, sides in models.items():
            plain, told = best([CKPTDIFF, "diff", *sides], [CKPTDIFF, "diff", *sides, "--explain"], rounds=5)
            ratio = f"{told.seconds / plain.seconds:.2f}× ({told.seconds:.2f} s, {told.megabytes:.0f} MB)"
            yield f"`diff --explain` of {what}, against a plain `diff`", ratio, "2×"


def small(scratch: Scratch) -> Iterator[Figure]:
    yield "`--help`", f"{best([CKPTDIFF, '--help'])[0].seconds:.2f} s", "0.3 s"
    demo = scratch.folder / "demo"
    subprocess.run(["rm", "-rf", demo], check=True)
    yield "`demo`", f"{once([CKPTDIFF, 'demo', demo]).seconds:.0f} s", "120 s"
    store = ("--store", demo / "store")
    commands = [CKPTDIFF, "summary", *store], [CKPTDIFF, "report", "--out", demo / "report.html", *store]
    summary, report = best(*commands, rounds=3, before=lambda: shutil.rmtree(demo / "store/derived"))
    yield "the demo's first `summary`", f"{summary.seconds:.1f} s", "3 s"
    yield "the demo's first `report`", f"{report.seconds:.1f} s", "10 s"
    training = (PROJECT / "ckptdiff" / "demo" / "trainer.py", demo / "probed", "--steps", 1000, "--save-every", 1000)
    alone, probed = best([sys.executable, *training], [CKPTDIFF, "run", "--every", 10, *store, *training])
    yield (
        "what `run --every 10` adds to 1,000 steps of the demo's trainer",
        f"{probed.seconds / alone.seconds - 1:.1%}",
        "5%",
    )

"""How soon a question is answered, against starting Python with DuckDB and Polars; and scans of ever more runs."""

import shutil
import sys
from collections.abc import Iterator

from benchmarks.methods import of_store
from benchmarks.study import Figure
from benchmarks.timing import CKPTDIFF, Scratch, best, once

QUESTIONS = (["summary"], ["check"], ["timeline", "lr0/seed0"], ["seeds"], ["cohorts"])
SHELL = "import duckdb, os, sys; os.chdir(sys.argv[1]); duckdb.execute(open('views.sql').read())"


def answers(scratch: Scratch) -> Iterator[Figure]:
    def asking(*words: object) -> list[object]:
        return [CKPTDIFF, *words, "--store", scratch.store]

    with scratch.data("sweep-300", 100) as root:
        first_to_come, *others = (path.rename(path.with_name(".later")) for path in sorted(root.rglob("step1000.pt")))
        scratch.empty_store()
        once(scratch.scan(root))
        floor = best([sys.executable, "-c", "import duckdb, polars"])[0].seconds

        def against_the_floor(seconds: float) -> str:
            return f"{seconds / floor:.1f}× ({seconds:.2f} s)"

        first = [once(asking(*question)) for question in QUESTIONS]
        yield "five questions, each for the first time", against_the_floor(sum(each.seconds for each in first)), "35×"
        again = best(*(asking(*question) for question in QUESTIONS), rounds=3)
        for question, cost in zip(QUESTIONS, again, strict=True):
            yield f"`{question[0]}` again", against_the_floor(cost.seconds), "2.5×"
        yield "`report`", against_the_floor(once(asking("report", "--out", scratch.folder / "r.html")).seconds), "20×"
        for paths, what, target in (
            ([first_to_come], "one new checkpoint, of a step that no other run has yet", "10×"),
            (others, "that step of the other 99 runs", ""),
        ):
            for path in paths:
                path.rename(path.with_name("step1000.pt"))
            nightly = once(scratch.scan(root)).seconds + once(asking("check")).seconds
            yield f"`scan` and `check` of {what}", against_the_floor(nightly), target
    peaks = max(each.megabytes for each in first), once(asking("verify")).megabytes
    yield "peak memory of the questions, and of `verify`", "{:.0f} and {:.0f} MB".format(*peaks), "1,000 MB"
    bare, shell = best([sys.executable, "-c", "import duckdb"], [sys.executable, "-c", SHELL, scratch.store])
    yield "loading `views.sql`", f"{shell.seconds - bare.seconds:.2f} s", "0.5 s"
    yield from of_store(scratch.store, "100 runs")
    shutil.rmtree(scratch.store)


def runs(scratch: Scratch) -> Iterator[Figure]:
    each = {}
    for n_runs in (100, 1000):
        with scratch.data("sweep-24", n_runs) as root:
            scratch.empty_store()
            each[n_runs] = once(scratch.scan(root)).seconds / n_runs
    measured = f"{each[1000] / each[100]:.2f}× that of 100 runs ({1000 * each[1000]:.0f} s)"
    yield "1,000 runs × 10 steps × 24 tensors, time for each run", measured, "1.5×"
    yield "its first `summary`", f"{once([CKPTDIFF, 'summary', '--store', scratch.store]).seconds:.1f} s", ""

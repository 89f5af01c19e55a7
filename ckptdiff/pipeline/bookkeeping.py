"""What a scan records beside its totals. Each scan tries everything under its roots again, so it replaces
what earlier ones recorded of those roots and runs, and leaves the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from ckptdiff.discover.places import printable
from ckptdiff.pipeline.copies import CopyRow
from ckptdiff.pipeline.survey import Found
from ckptdiff.plan.planner import Plan
from ckptdiff.records import CheckpointId, Problem
from ckptdiff.store.commit import Transaction
from ckptdiff.store.publish import OF_CHECKPOINT
from ckptdiff.store.schema import CHECKPOINT, frame

OF_PLAN = "plan"  # the scope of a problem between checkpoints. That of an unreadable one is its root.


@dataclass(frozen=True, slots=True)
class Books:
    store: Transaction
    roots: list[str]
    runs: list[str]

    def record_problems(self, of_files: Sequence[Problem], of_plan: Sequence[Problem]) -> list[Problem]:
        """Gives all the problems that these roots and runs now have."""
        ours = pl.col("run").is_in(self.runs).fill_null(False) | pl.col("scope").is_in(self.roots)
        # Every plan finds the mismatches of all runs anew, but the missing pairs only of its own.
        replanned = (pl.col("scope") == OF_PLAN) & (pl.col("cause") != "pair_missing")
        kept = self.store.read("problems").filter(~(ours & (pl.col("scope") != OF_CHECKPOINT) | replanned))
        rows = [(*problem, self._root_of(problem)) for problem in of_files]
        problems = pl.concat([kept, frame("problems", [*rows, *((*problem, OF_PLAN) for problem in of_plan)])])
        self.store.replace("problems", problems := problems.sort(problems.columns))
        return [Problem(*row[:-1]) for row in problems.filter(ours).iter_rows()]

    def record_plan(self, plan: Plan) -> None:
        kept = self.store.read("missing_pairs").filter(~pl.any_horizontal(pl.col("run_a", "run_b").is_in(self.runs)))
        lost = pl.concat([kept, frame("missing_pairs", [(pair.kind, *pair.a, *pair.b) for pair in plan.lost])])
        self.store.replace("missing_pairs", lost.sort(lost.columns))
        self.store.upsert("labels", frame("labels", [(run, "baseline", "true") for run in plan.baselines]), ["key"])

    def record_copies(self, copies: Sequence[CopyRow]) -> None:
        kept = self.store.read("copies").filter(~pl.col("run").is_in(self.runs))
        self.store.replace("copies", pl.concat([kept, frame("copies", copies)]).sort("run", "location"))

    def record_whereabouts(self, whereabouts: Mapping[CheckpointId, Found]) -> None:
        """The new paths of checkpoints whose root has moved."""
        now = [(*each, f.stamp, f.path, printable(f.root), f.location) for each, f in whereabouts.items()]
        columns = [*CHECKPOINT, "stamp", "path", "root", "location"]
        if now:
            places = pl.DataFrame(now, schema=columns, orient="row")
            self.store.replace(
                "checkpoints", self.store.read("checkpoints").update(places, on=columns[:3]).sort(CHECKPOINT)
            )

    def _root_of(self, problem: Problem) -> str:
        return next((root for root in self.roots if (problem.path or "").startswith(root)), self.roots[0])

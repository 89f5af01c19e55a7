"""What a scan records beside its totals. Each scan tries everything under its roots again, so it replaces
what earlier ones recorded of those roots and runs, and leaves the rest."""

from collections.abc import Sequence
from functools import cache

import polars as pl

from ckptdiff.catalog.copies import check_copies
from ckptdiff.catalog.listing import Listing, root_of
from ckptdiff.catalog.reconcile import Reconciled
from ckptdiff.discover.places import printable
from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.checkpoint import Source
from ckptdiff.measure import digests
from ckptdiff.measure.opening import IndexCache
from ckptdiff.pipeline.collect import Collector
from ckptdiff.pipeline.labels import Label, apply_labels
from ckptdiff.plan.planner import Plan
from ckptdiff.records import EVERYTHING, Problem
from ckptdiff.selectors import Selector
from ckptdiff.store.entries import copies_frame
from ckptdiff.store.publish import OF_CHECKPOINT, Publisher
from ckptdiff.store.schema import frame, pairs_frame
from ckptdiff.store.supersede import supersede_pairs
from ckptdiff.store.transaction import Transaction

OF_PLAN = "plan"  # the scope of a problem between checkpoints. That of an unreadable one is its root.


def refuse_if_nothing_is_readable(catalog: Reconciled, listing: Listing, publisher: Publisher) -> None:
    if not catalog.entries and catalog.problems:
        publisher.commit(lambda store: _record_problems(store, listing, [], catalog.problems, []), reads=())
        first = catalog.problems[0]
        raise CkptdiffError(
            f"none of the {len(catalog.problems)} checkpoints can be read. The first, {first.path}: {first.detail}"
        )


def close_books(
    publisher: Publisher,
    listing: Listing,
    catalog: Reconciled,
    plan: Plan,
    collector: Collector,
    unread: Sequence[Problem],
    labels: list[Label],
    indexes: IndexCache,
) -> list[Problem]:
    """Gives all the problems that these roots and runs now have."""
    chosen = [] if EVERYTHING in listing.selectors else [Selector.parse(text) for text in listing.selectors]

    @cache
    def digest_of(source: Source) -> str:
        return digests.of_checkpoint(indexes.open(source, listing.naming), chosen)

    copies, conflicts = check_copies(catalog.copies, collector.entries.values(), listing.selectors, digest_of)
    of_files, runs = [*catalog.problems, *collector.problems.values(), *conflicts, *unread], sorted(catalog.runs)
    problems: list[Problem] = []

    def change(store: Transaction) -> None:
        problems[:] = _record_problems(store, listing, runs, of_files, plan.problems)
        supersede_pairs(store, plan.outdated)
        others = store.read("missing_pairs").filter(~pl.any_horizontal(pl.col("run_a", "run_b").is_in(runs)))
        lost = pl.concat([others, pairs_frame(plan.lost)])
        store.replace("missing_pairs", lost.sort(lost.columns))
        others = store.read("copies").filter(~pl.col("run").is_in(runs))
        ours = copies_frame(copy for copy in copies if copy.run in catalog.runs)
        store.replace("copies", pl.concat([others, ours]).sort("path"))
        store.upsert("labels", frame("labels", [(run, "baseline", "true") for run in plan.baselines]), ["key"])
        apply_labels(store, labels)

    publisher.commit(change, reads=runs)
    return problems


def _record_problems(
    store: Transaction, listing: Listing, runs: list[str], of_files: Sequence[Problem], of_plan: Sequence[Problem]
) -> list[Problem]:
    roots = list(map(printable, listing.roots))
    is_under_a_root = pl.any_horizontal((pl.col("path") + "/").str.starts_with(f"{root}/") for root in roots)
    ours = (pl.col("run").is_in(runs) | is_under_a_root).fill_null(False) | pl.col("scope").is_in(roots)
    # Every plan finds the mismatches of all runs anew, but the missing pairs only of its own.
    replanned = (pl.col("scope") == OF_PLAN) & (pl.col("cause") != "pair_missing")
    kept = store.read("problems").filter(~(ours & (pl.col("scope") != OF_CHECKPOINT) | replanned))
    rows = [(*problem, root_of(problem.path or "", listing.roots) or roots[0]) for problem in of_files]
    problems = pl.concat([kept, frame("problems", [*rows, *((*problem, OF_PLAN) for problem in of_plan)])])
    store.replace("problems", problems := problems.sort(problems.columns))
    return list(map(Problem._make, problems.filter(ours).select(Problem._fields).iter_rows()))

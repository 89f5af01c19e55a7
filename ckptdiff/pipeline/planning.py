"""Plan a scan, with stand-ins for the files that its pairs need and its roots do not have."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from ckptdiff.catalog.entry import Entry
from ckptdiff.catalog.evidence import Evidence
from ckptdiff.catalog.listing import Listing, root_of
from ckptdiff.catalog.reconcile import Reconciled
from ckptdiff.catalog.resumes import candidates, resume_among, with_trainings
from ckptdiff.errors import CkptdiffError
from ckptdiff.options import ScanOptions
from ckptdiff.pipeline.labels import Label
from ckptdiff.pipeline.request import ScanRequest
from ckptdiff.plan.pairs import MOST_RUNS_FOR_ALL_PAIRS
from ckptdiff.plan.planner import Plan, PlanOptions, plan
from ckptdiff.records import CheckpointId, Resume
from ckptdiff.spelling import nearest
from ckptdiff.store.publish import Publisher
from ckptdiff.store.resumes import StoredRecords, read_resumes
from ckptdiff.store.transaction import Snapshot


def check_baseline(options: ScanOptions, catalog: Reconciled) -> None:
    if options.baseline is not None and options.baseline not in catalog.every_run:
        near = ", ".join(nearest(options.baseline, catalog.every_run))
        raise CkptdiffError(f"--baseline {options.baseline} is no run. The nearest: {near}.")


def cohorts_for_pairs(
    options: ScanOptions, catalog: Reconciled, publisher: Publisher, labels: Sequence[Label]
) -> dict[str, str]:
    """Each run's cohort as far as it is known by now, in a study so large that the pairs depend on it."""
    if options.pairs is not None or len(catalog.every_run) <= MOST_RUNS_FOR_ALL_PAIRS:
        return {}
    from ckptdiff.derive.session import session

    stored = {}
    if any(entry.is_stored for entry in catalog.entries.values()):
        with session(publisher.store.volume.location) as opened:
            stored = dict(opened.tuples("select run, cohort from runs"))
    return stored | {run: value for run, key, value in labels if key == "cohort"}


def plan_options_of(
    options: ScanOptions, listing: Listing, catalog: Reconciled, publisher: Publisher, cohorts: Mapping[str, str]
) -> PlanOptions:
    remembered = publisher.store.read("labels").filter(pl.col("key") == "baseline")["run"]
    return PlanOptions(
        runs=catalog.runs,
        selectors=listing.selectors,
        pairs=options.pairs,
        baselines=(*filter(None, [options.baseline]), *remembered),
        base=catalog.base,
        unit_bytes=int(options.unit_mb * 2**20),
        cohorts=cohorts,
        resumes=tuple(_still_holding(read_resumes(publisher.store), catalog.entries)),
    )


def resumes_of(store: Snapshot, catalog: Reconciled, labels: Sequence[Label]) -> tuple[Resume, ...]:
    """Those of the runs that are being scanned are told anew, from all that is stored by now."""
    stored = {each: entry for each, entry in catalog.entries.items() if entry.is_stored}
    resumes = [each for each in _still_holding(read_resumes(store), stored) if each.start.run not in catalog.runs]
    homes = {entry.home for entry in stored.values()}
    exported = {copy.run for copy in catalog.copies if copy.path in homes}  # which a trainer does when it is done
    if joins := candidates(stored.values(), catalog.runs, exported):
        ids = {entry.id for of_run in joins.values() for join in of_run for entry in (*join.earlier, *join.later)}
        records = StoredRecords(store, ids, labels)
        resumes += filter(None, (resume_among(of_run, records) for of_run in joins.values()))
    return tuple(with_trainings(resumes, dict(sorted(stored))))


def _still_holding(resumes: Iterable[Resume], entries: Collection[CheckpointId]) -> list[Resume]:
    firsts = dict(sorted(entries, reverse=True))
    return [each for each in resumes if each.source in entries and firsts.get(each.start.run) == each.start.step]


def plan_scan(
    request: ScanRequest,
    listing: Listing,
    catalog: Reconciled,
    publisher: Publisher,
    evidence: Evidence,
    wanted: PlanOptions,
) -> tuple[Plan, Mapping[CheckpointId, Entry]]:
    """The plan, and the entries with every source that it found for them."""
    entries = request.references.standing_in(catalog.entries) if request.references else dict(catalog.entries)
    planned = plan(entries, publisher.pairs, catalog.architectures, wanted)
    sides = (entries[side] for side in {side for pair in planned.lost for side in (pair.a, pair.b)})
    elsewhere = (entry for entry in sides if not entry.source and not root_of(entry.path, listing.roots))
    borrowed = {
        entry.id: replace(entry, source=source, naming=entry.naming or listing.naming, is_borrowed=True)
        for entry in elsewhere
        if (source := evidence.find(entry))
    }
    if borrowed:
        entries |= borrowed
        planned = plan(entries, publisher.pairs, catalog.architectures, wanted)
    return planned, entries

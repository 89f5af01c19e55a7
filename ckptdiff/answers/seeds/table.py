"""`seeds`: a row for each cohort, and what a reader must know about it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ckptdiff.answers.answer import Answer, Table
from ckptdiff.answers.seeds.metrics import OF_WEIGHTS, main_metrics, metric_named
from ckptdiff.answers.seeds.pairs import (
    CKA_NAMES,
    DISAGREEMENT_NAMES,
    apart_sentences,
    disagreement_sentence,
    pair_samples,
)
from ckptdiff.answers.seeds.remarks import association_sentences, oddest_sentences, warned_sentences
from ckptdiff.answers.seeds.samples import Sample, going_on, samples_of, student_points
from ckptdiff.answers.seeds.settings import differing_settings
from ckptdiff.derive.session import Session
from ckptdiff.errors import CkptdiffError
from ckptdiff.sorting import by_value, natural
from ckptdiff.wording import some

FIGURES = ("mean", "std", "ci_low", "ci_high", "n", "n_diverged", "step", "since_step", "is_estimate")
GROUPS = "select run, cohort, counts_as, varies_in from seed_groups"


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class SeedTable(Answer):
    cohorts: list[str]
    settings: dict[str, dict[str, str]]  # by key, and then by cohort
    samples: dict[str, dict[str, Sample]]  # by metric, and then by cohort
    points: dict[int, float]  # Student's, for a 95% interval from so many seeds
    remarks: list[str]

    def n_seeds(self, cohort: str) -> int:
        return max((each[cohort].n for each in self.samples.values() if cohort in each), default=0)

    def sentences(self) -> list[str]:
        return self.remarks

    def table(self) -> Table:
        """Every figure in a column of its own."""
        figures = [f"{metric}_{figure}" for metric in self.samples for figure in FIGURES]
        keys = [f"setting.{key}" if key in ("cohort", "n", *figures) else key for key in self.settings]
        rows = [
            [cohort, *(values.get(cohort) for values in self.settings.values()), self.n_seeds(cohort)]
            + [figure for samples in self.samples.values() for figure in self._figures(samples.get(cohort))]
            for cohort in self.cohorts
        ]
        return ["cohort", *keys, "n", *figures], rows

    def _figures(self, sample: Sample | None) -> list[Any]:
        if sample is None:
            return [None] * len(FIGURES)
        counts = sample.n, len(sample.diverged), sample.step, sample.since_step
        return [sample.mean, sample.std, *(sample.interval(self.points) or (None, None)), *counts, sample.is_estimate]


def seed_table(session: Session, names: Sequence[str], step: int | None) -> SeedTable:
    chosen = list(dict.fromkeys(metric_named(session, name, (*CKA_NAMES, *DISAGREEMENT_NAMES)) for name in names))
    samples = {metric: samples_of(session, metric, step) for metric in chosen or [*main_metrics(session), "drift"]}
    if not chosen:
        samples = {m: found for m, found in samples.items() if found} or {"l2": samples_of(session, "l2", step)}
    of_seeds = [metric for metric, found in samples.items() if found]
    usual = {cohort: sample.step for metric in of_seeds[::-1] for cohort, sample in samples[metric].items()}
    alike = {m: found for m, found in pair_samples(session, step, usual).items() if m in chosen or not chosen}
    samples |= alike
    for metric in (metric for metric, found in samples.items() if not found):
        raise CkptdiffError(_why_not(session, metric, step))
    settings = differing_settings(session)
    cohorts = sorted(
        (row["cohort"] for row in session.rows("select distinct cohort from runs")),
        key=lambda cohort: ([by_value(of_key.get(cohort, "")) for of_key in settings.values()], by_value(cohort)),
    )
    first = next(iter(samples.values()))
    unshown = [samples_of(session, metric, step) for metric in OF_WEIGHTS if metric not in samples]
    by_cohort = {
        cohort: [each[cohort] for each in (*map(samples.__getitem__, of_seeds), *unshown) if cohort in each]
        for cohort in cohorts
    }
    judged = of_seeds if chosen else [metric for metric in of_seeds if metric not in OF_WEIGHTS][:1]
    cells = [each[cohort] for cohort in cohorts for each in samples.values() if cohort in each]
    remarks = [
        *warned_sentences(session, {(cell.metric, cell.cohort, cell.step) for cell in cells}),
        *_counting(session, cohorts),
        *_left_out(cells),
        *(going_on(first) if step is None else ()),
        *oddest_sentences(session, by_cohort),
        *(disagreement_sentence(found) for name, found in alike.items() if name in DISAGREEMENT_NAMES),
        *(sentence for name, found in alike.items() if name in CKA_NAMES for sentence in apart_sentences(found)),
        *(sentence for metric in judged for sentence in association_sentences(session, samples[metric])),
    ]
    points = student_points(session)
    return SeedTable(cohorts=cohorts, settings=settings, samples=samples, points=points, remarks=remarks)


def _why_not(session: Session, metric: str, step: int | None) -> str:
    if metric in CKA_NAMES:
        return f"no two seeds have a cka{'' if step is None else f' at step {step}'}. `scan --similarity` measures it."
    if metric in DISAGREEMENT_NAMES:
        return "no two seeds have predictions at one step. `scan --evaluate` keeps the logits that a function returns."
    if step is not None and (elsewhere := samples_of(session, metric, None)):
        return f"no run has {metric} at step {step}. Try --step {max(each.step for each in elsewhere.values())}."
    needs = "Adam's state" if metric in OF_WEIGHTS[2:] else "two checkpoints" if metric == "drift" else "a checkpoint"
    return f"no run has {metric} for the whole model: that needs {needs}, scanned without --only."


def _counting(session: Session, cohorts: Sequence[str]) -> Iterator[str]:
    rows = sorted(session.rows(GROUPS), key=lambda row: natural(row["run"]))
    if merged := [f"{row['run']} with {row['counts_as']}" for row in rows if row["run"] != row["counts_as"]]:
        yield f"Counted once, as reruns, forks or runs with one start: {some(merged)}. See the seed_groups view."
    seeds = Counter(
        row["cohort"] for row in rows if row["varies_in"] == "data order" and row["run"] == row["counts_as"]
    )
    if one_start := [cohort for cohort in cohorts if seeds[cohort] > 1]:
        whose = f" of {some(one_start)}" if len(one_start) < len(cohorts) else ""
        yield f"The seeds{whose} share one start, so their spread leaves that of the initialisation out."


def _left_out(samples: Sequence[Sample]) -> Iterator[str]:
    if diverged := list(dict.fromkeys(run for sample in samples for run in sample.diverged)):
        yield f"Diverged, and left out: {', '.join(diverged)}."
    lacking: dict[tuple[str, int], list[str]] = {}
    for sample in (sample for sample in samples if sample.absent):
        lacking.setdefault((sample.metric, sample.step), []).extend(sample.absent)
    alike: dict[tuple[int, str], list[str]] = {}
    for (metric, step), runs in lacking.items():
        alike.setdefault((step, ", ".join(runs)), []).append(metric)
    for (step, names), metrics in alike.items():
        yield f"Left out of {' and '.join(metrics)}, with no such value at step {step}: {names}."

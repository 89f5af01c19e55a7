"""`cohorts`: the settings from best to worst, and which of them cannot be told from the best."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ckptdiff.answers.answer import Answer, Table
from ckptdiff.answers.seeds.metrics import OF_WEIGHTS, logged_metrics, main_metrics, metric_named
from ckptdiff.answers.seeds.remarks import warned_sentences
from ckptdiff.answers.seeds.samples import Sample, going_on, samples_of, student_points
from ckptdiff.answers.seeds.settings import as_numbers, cohort_names, swept_settings
from ckptdiff.derive.session import Session
from ckptdiff.errors import CkptdiffError
from ckptdiff.wording import counted, shown, some, when

DIGITS = 4
RANKED = """
with judged as (
    select '' as metric, cohort, partner, badness
    from (select unnest($cohort::text[]) as cohort, unnest($run::text[]) as run, unnest($badness::double[]) as badness)
    inner join seed_partners using (run)
)
select cohort, verdict, p, held_out from ranked_cohorts('judged') order by place"""
# Runs whose loss or weights ran away, and stayed finite.
RAN_AWAY = "select distinct run, step from findings where kind in ('diverged', 'reward_collapsed')"


class Rank(NamedTuple):
    cohort: str
    mean: float | None  # of the seeds that are finite
    ci_low: float | None  # the 95% interval of that mean
    ci_high: float | None
    n: int  # of those seeds
    n_diverged: int  # seeds, finite or not
    verdict: str  # best, cannot tell, worse, too few seeds, or diverged
    p: float | None  # against the best, corrected for the choice
    step: int


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Ranking(Answer):
    metric: str
    better: str | None  # min or max. With neither, the highest comes first
    rows: list[Rank]  # the best first
    settings: dict[str, dict[str, str]]  # by key, and then by cohort
    when: str  # in words
    held_out: float | None  # what choosing the best is worth on a seed that had no part in the choice
    cautions: list[str]

    @property
    def best(self) -> Rank:
        return self.rows[0]

    def lead(self) -> list[str]:
        """Which is best, and how sure that is."""
        if (best := self.best).mean is None:
            return [f"No setting is best by {self.metric}: every seed diverged."]
        interval = "" if best.ci_low is None else f", 95% interval {_text(best.ci_low)} to {_text(best.ci_high)}"
        but = f" But {best.n_diverged} of its seeds diverged." if best.n_diverged else ""
        first = f"Best by {self.metric}" if self.better else f"Highest {self.metric}"
        value = f"{_text(best.mean)} ({counted(best.n, 'seed')}{interval})"
        return [f"{first} {self.when}: {best.cohort}, with {value}.{but}", *self._rivals(), *self._edges()]

    def notes(self) -> list[str]:
        notes = []
        if lost := [row for row in self.rows if row.n_diverged]:
            whose = some([f"{row.n_diverged} of {row.cohort}" for row in lost])
            notes.append(f"{counted(sum(row.n_diverged for row in lost), 'seed')} diverged: {whose}.")
        if self.better and self.held_out is not None and _text(self.held_out) != _text(self.best.mean):
            notes.append(
                f"The best was chosen on the seeds that score it, which flatters it. Chosen without each seed in turn, "
                f"it has {_text(self.held_out)} on that seed."
            )
        return [*notes, *self.cautions]

    def sentences(self) -> list[str]:
        return [*self.lead(), *self.notes()]

    def table(self) -> Table:
        keys = [f"setting.{key}" if key in Rank._fields else key for key in self.settings]
        rows = [[*row, *(values.get(row.cohort) for values in self.settings.values())] for row in self.rows]
        return [*Rank._fields, *keys], rows

    def _rivals(self) -> Iterator[str]:
        tied, untested = (
            [row.cohort for row in self.rows if row.verdict == verdict] for verdict in ("cannot tell", "too few seeds")
        )
        if tied:
            yield f"It cannot be told from {some(tied)}."
        if untested:
            yield f"There are too few seeds to tell it from {some(untested)}."
        if not tied and not untested and any(row.verdict == "worse" for row in self.rows):
            yield f"Every other setting is {'worse' if self.better else 'lower'}, by more than seed noise."

    def _edges(self) -> Iterator[str]:
        edges = []
        for key, values in self.settings.items() if self.better else ():
            numbers = as_numbers(values) or {}
            if (own := numbers.get(self.best.cohort)) is not None and len({*numbers.values()}) > 1:
                ends = {min(numbers.values()): "lowest", max(numbers.values()): "highest"}
                edges += [f"the {ends[own]} {key}"] if own in ends else []
        if edges:
            yield f"It has {' and '.join(edges[:3])} that was tried, so a better setting may lie beyond."


def ranking_of(session: Session, metric: str | None, step: int | None) -> Ranking:
    names = cohort_names(session)
    metric = metric_named(session, metric) if metric else next(iter(main_metrics(session)), "drift")
    if len(samples := samples_of(session, metric, step)) < 2:
        at = "" if step is None else f" at step {step}"
        raise CkptdiffError(f"no two cohorts have {metric}{at}. Try another --metric or --step.")
    better = None if metric in OF_WEIGHTS else logged_metrics(session)[metric].better
    sign, points = 1 if better == "min" else -1, student_points(session)
    seeds = [(cohort, run, sign * value) for cohort, each in samples.items() for run, value in each.values.items()]
    ranked = session.rows(
        RANKED, {name: [seed[at] for seed in seeds] for at, name in enumerate(("cohort", "run", "badness"))}
    )
    verdicts = {row["cohort"]: (row["verdict"], row["p"]) for row in ranked}
    verdicts |= {cohort: ("diverged", None) for cohort in samples if cohort not in verdicts}
    ran_away = session.tuples(RAN_AWAY)

    def rank(sample: Sample, verdict: str, p: float | None) -> Rank:
        n_diverged = len({*sample.diverged, *(r for r, at in ran_away if r in sample.values and at <= sample.step)})
        low, high = sample.interval(points) or (None, None)
        return Rank(sample.cohort, sample.mean, low, high, sample.n, n_diverged, verdict, p, sample.step)

    rows = [rank(samples[cohort], *verdict) for cohort, verdict in verdicts.items()]
    # A finding matters to the answer only in a setting that may be the best.
    figures = {(metric, row.cohort, row.step) for row in rows if row.verdict not in ("worse", "diverged")}
    cautions = [
        *_unlike(samples, names),
        *(going_on(samples) if step is None else ()),
        *warned_sentences(session, figures),
    ]
    first, held_out = samples[rows[0].cohort], ranked[0]["held_out"] if ranked else None
    return Ranking(
        metric=metric,
        better=better,
        rows=rows,
        settings=swept_settings(session),
        when=when(first.step, first.since_step),
        held_out=held_out and sign * held_out,
        cautions=cautions,
    )


def _unlike(samples: Mapping[str, Sample], names: list[str]) -> Iterator[str]:
    if len({(each.step, each.since_step) for each in samples.values()}) > 1:
        yield "The settings are not all at one step, so a difference may come from the length of their training."
    if absent := [run for each in samples.values() for run in each.absent]:
        yield f"Left out, with no value there: {some(absent)}."
    if unranked := [name for name in names if name not in samples]:
        yield f"Not ranked, with no such value: {some(unranked)}."


def _text(value: float | None) -> str:
    return shown(value, DIGITS)

"""The report: one HTML file that works offline."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ckptdiff.report.answers import Answers
from ckptdiff.report.figures import NEEDS, Figures, NothingToPlot, Request
from ckptdiff.report.render import figure_data, page, write_file
from ckptdiff.report.seeds.cohorts import comparisons
from ckptdiff.store.query import Session

# These keep a study of 100 runs and 100 steps readable, and its report under 10 MB.
LIMITS = Request(most_points=40, most_pairs=40)
MOST_FAMILIES = 6
MOST_RUNS_TO_PICK = 6
MOST_LISTED = 200
REPORT_FORMATS = (".html", ".htm")

FAMILIES = """select family_of(name) as family from weight_names
inner join (select name, max(list_product(shape::bigint[])) as numel from stored('architectures')
    where shape <> '[]' group by name) using (name)
where not is_buffer and not contains(name, '[') group by family order by sum(numel) desc, family limit ?"""


@dataclass(frozen=True, slots=True)
class Section:
    kind: str
    title: str
    meaning: str


SECTIONS = (
    Section(
        "divergence",
        "How far apart the runs are",
        "A line for each pair of runs, or for 40 of them where there are more; those of identical runs coincide. "
        "Between independently initialised "
        "runs the distance says little, since their neurons are permuted. It is telling for reruns and forks.",
    ),
    Section("loss", "Loss", "Runs can be far apart in their weights and close in their loss."),
    Section(
        "spread",
        "Spread across seeds",
        "Reruns, forks and runs that share a start count once. The band is one standard deviation, and no test.",
    ),
    Section("drift", "How far each run has moved", "From its own first checkpoint."),
    Section(
        "layers",
        "Which layers move",
        "Each layer as one vector: the norm of its change, over its norm before (n/a if that was 0).",
    ),
    Section(
        "map",
        "Map of the runs",
        "Every checkpoint on the two directions in which they vary most. Runs with different seeds start far "
        "apart, which can dwarf their paths.",
    ),
    Section(
        "moments",
        "Optimizer health",
        "Adam's moments follow the gradient's size. With beta1 = 0.9, gradients that are pure noise give "
        "updates with an RMS near 0.23, and a steady gradient gives 1.",
    ),
    Section("gradients", "Gradients", "From the probes in a live training loop."),
)


def write_report(session: Session, answers: Answers, path: Path) -> None:
    figures = Figures(session)
    families = [row["family"] for row in session.rows(FAMILIES, [MOST_FAMILIES])]
    runs = [run["run"] for run in answers.runs]
    by_family = [LIMITS, replace(LIMITS, groups=families)] if families else [LIMITS]
    requests: dict[str, Sequence[Request]] = {
        "divergence": by_family,
        "spread": by_family,
        "layers": [
            LIMITS,
            *(replace(LIMITS, runs=[run]) for run in runs[:MOST_RUNS_TO_PICK] if len(runs) > 1),
        ],
        "gradients": [replace(LIMITS, most_points=max(40, 8000 // max(8, len(runs))))],
    }
    sections: list[dict[str, Any]] = []
    for section in SECTIONS:
        panels = []
        for request in requests.get(section.kind, [LIMITS]):
            with suppress(NothingToPlot):
                panels += figures.panels(section.kind, request)
        sections.append({"about": section, "needs": NEEDS[section.kind], "panels": figure_data(panels)})
    text = page(
        "report.html",
        title="ckptdiff report",
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        answers=answers,
        diagnosis=answers.diagnosis,
        findings=answers.diagnosis.findings,
        spread=[sentence for of_cohort in answers.spread.values() for sentence in of_cohort],
        cohorts=comparisons(session, "drift", None) if len({run["cohort"] for run in answers.runs}) > 1 else [],
        sections=sections,
        figures=[section["panels"] for section in sections if section["panels"]],
        most=MOST_LISTED,
    )
    write_file(path, text.encode())

"""The two principal components of the checkpoints' sketches."""

import numpy as np

from ckptdiff.report.charts import Point
from ckptdiff.store.query import Session

MOST_CHECKPOINTS = 1000

SKETCHES_SHOWN = "select run, step, sums from sketches  -- centred, and projected on their top two components"
# Of the most common set of tensors, and evenly thinned, with each run's ends.
SKETCHES = """
with usable as (
    select run, step, cohort, basis from sketches inner join runs using (run)
    where run in (select unnest($runs)) and isfinite(list_inner_product(sums, sums))
),
chosen as (
    select run, step, cohort from usable
    where basis = (select basis from usable group by basis order by count(*) desc, basis limit 1)
    qualify (row_number() over (partition by run order by step) - 1) % (1 + count(*) over () // $most) = 0
        or step = max(step) over (partition by run)
)
select run, step, cohort, sums from sketches inner join chosen using (run, step) order by run, step"""


def top_two(session: Session, runs: list[str]) -> tuple[list[tuple[Point, float]], list[float]] | None:
    """Each checkpoint's place, and each axis's share of the variance."""
    if not runs:
        return None
    found = session.relation(SKETCHES, {"runs": runs, "most": MOST_CHECKPOINTS}).fetchnumpy()
    if len(found["run"]) < 3:
        return None
    centred = np.stack(found["sums"]) - found["sums"][0]
    centred -= centred.mean(axis=0)
    variances, vectors = np.linalg.eigh(centred @ centred.T)
    if not variances[-1] > 0:
        return None
    top = np.maximum(variances[:-3:-1], 0)
    places = vectors[:, :-3:-1] * np.sqrt(top)
    rows = zip(found["run"], found["step"].tolist(), found["cohort"], places.tolist(), strict=True)
    return [(Point(run, step, x, True, cohort), y) for run, step, cohort, (x, y) in rows], (
        top / variances.sum()
    ).tolist()

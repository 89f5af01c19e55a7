"""p and q, by the same macro as the views."""

from collections.abc import Sequence

from ckptdiff.store.query import Session

P_VALUES = """
select student_p(t, freedom) from (select unnest($ts::double[]) as t, unnest($freedoms::double[]) as freedom)"""


def p_values(session: Session, tests: Sequence[tuple[float, float]]) -> list[float]:
    """Two-sided, of each t and its degrees of freedom."""
    params = {"ts": [t for t, _ in tests], "freedoms": [freedom for _, freedom in tests]}
    return [p for (p,) in session.table(P_VALUES, params)[1]]


def q_values(ps: Sequence[float]) -> list[float]:
    """Benjamini and Hochberg's."""
    qs, lowest = [1.0] * len(ps), 1.0
    for rank, index in reversed(list(enumerate(sorted(range(len(ps)), key=ps.__getitem__), 1))):
        qs[index] = lowest = min(lowest, ps[index] * len(ps) / rank)
    return qs


def largest_q(session: Session) -> float:
    return float(session.rows("select max_q from thresholds")[0]["max_q"])

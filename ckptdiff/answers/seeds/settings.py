"""The settings in which cohorts differ."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping

from ckptdiff.derive.session import Session
from ckptdiff.errors import CkptdiffError
from ckptdiff.sorting import by_value

IN_A_NAME = re.compile(r"([A-Za-z][A-Za-z_]*?)[=_-]?([0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?)")
PARTS = """
select cohort, unnest(list_concat(parts, names)) as part
from runs inner join config_cohorts using (run) left join optimizer_cohorts using (run)"""


def differing_settings(session: Session) -> dict[str, dict[str, str]]:
    """By key, and then by cohort. Where the runs of a cohort differ in a key, it has all their values."""
    n_cohorts = len(session.rows("select distinct cohort from runs"))
    values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for cohort, part in session.tuples(PARTS):
        key, _, value = part.partition("=")
        values[key][cohort].add(value)
    joined = {
        key: {cohort: ", ".join(sorted(each, key=by_value)) for cohort, each in of_key.items()}
        for key, of_key in sorted(values.items(), key=lambda item: (-len(item[1]), len(item[0]), item[0]))
    }
    return {key: of_key for key, of_key in joined.items() if len(of_key) < n_cohorts or len({*of_key.values()}) > 1}


def cohort_names(session: Session) -> list[str]:
    """For a question that sets cohorts against each other."""
    if len(names := sorted(row["cohort"] for row in session.rows("select distinct cohort from runs"))) < 2:
        raise CkptdiffError(
            f"this needs two cohorts, and the store has {len(names)}. If the configs do not tell the settings "
            "apart, use `ckptdiff label --cohort REGEX` or `ckptdiff label --labels FILE.csv`."
        )
    return names


def swept_settings(session: Session) -> dict[str, dict[str, str]]:
    """Without those that only repeat another. Where no file has one, a cohort's label may, as `lr0.1_width64` has."""
    settings, cohorts = differing_settings(session), cohort_names(session)
    if len({tuple(values.get(cohort) for values in settings.values()) for cohort in cohorts}) < len(cohorts):
        named = {cohort: dict(IN_A_NAME.findall(cohort)) for cohort in cohorts}
        for key in (key for key in named[cohorts[0]] if all(key in own for own in named.values())):
            settings.setdefault(key, {cohort: own[key] for cohort, own in named.items()})
    distinct = {tuple(map(values.get, cohorts)): key for key, values in reversed(settings.items())}
    return {
        key: values
        for key, values in settings.items()
        if key in distinct.values() and len({*map(values.get, cohorts)}) > 1
    }


def as_numbers(values: Mapping[str, str]) -> dict[str, float] | None:
    """A setting's values, by cohort, if all are numbers."""
    try:
        numbers = {cohort: float(value) for cohort, value in values.items()}
    except ValueError:
        return None
    return numbers if all(map(math.isfinite, numbers.values())) else None

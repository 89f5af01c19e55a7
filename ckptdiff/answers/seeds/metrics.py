"""The metrics that can be compared across seeds, and the main ones among them."""

from collections.abc import Sequence

from ckptdiff.answers.metric_kinds import Metric, by_merit, metrics_of_study
from ckptdiff.derive.session import Session
from ckptdiff.errors import CkptdiffError
from ckptdiff.spelling import not_in_the_store, spelt

OF_WEIGHTS = ("drift", "l2", "update_rms", "exp_avg_sq_mean")
MOST_BY_DEFAULT = 4
SPELLINGS = "select distinct name, is_epoch, metric from logged_values"


def logged_metrics(session: Session) -> dict[str, Metric]:
    """By the name that each has in the views across seeds."""
    names = {(name, is_epoch): metric for name, is_epoch, metric in session.tuples(SPELLINGS)}
    kinds = {(each.name, each.is_epoch): each for each in metrics_of_study(session)}
    return {metric: (kinds.get(key) or kinds[key[0], True])._replace(name=metric) for key, metric in names.items()}


def metric_named(session: Session, name: str, of_pairs: Sequence[str] = ()) -> str:
    """`of_pairs` are the metrics between two seeds that the caller can show."""
    if name in OF_WEIGHTS:
        return name
    known = [*OF_WEIGHTS, *logged_metrics(session), *of_pairs]
    if found := spelt(name, known) or spelt(f"{name} by epoch", known):
        return found
    if name.lower() == "distance":
        raise CkptdiffError("distance is between two seeds, and not of one. See: ckptdiff sql 'from noise_sources'")
    if name.lower() in ("cka", "disagreement"):
        raise CkptdiffError(f"{name} is between two seeds, and its pairs cannot be tested. `ckptdiff seeds` shows it.")
    raise not_in_the_store("metric", name, known)


def main_metrics(session: Session) -> list[str]:
    """Those of held-out data, or else of training, that over half of the runs with a log have."""
    logged = logged_metrics(session).values()
    most = max((each.n_runs for each in logged), default=0)
    usual = [each for each in logged if 2 * each.n_runs > most]
    validated = [each for each in usual if each.data == "validation" and "best" not in each.name.lower()]
    tested = [each for each in usual if each.data == "test"]
    ranked = [*by_merit(validated), *by_merit(tested)] or by_merit(usual)
    return [each.name for each in ranked[:MOST_BY_DEFAULT]]

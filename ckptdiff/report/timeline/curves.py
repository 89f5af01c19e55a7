"""A run's metrics: which are the main ones, and which way is better."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ckptdiff.errors import CkptdiffError
from ckptdiff.names import natural, nearest
from ckptdiff.store.query import Session

MOST_SHOWN = 3
NAMES = """
select name, count(*) as n, loss_rank(name) as loss_rank, bool_or(is_epoch) as is_epoch
from metrics where run = $run group by name"""
VALUES = "select step, value from metrics where run = $run and name = $name order by step"

HELD_OUT = re.compile(r"(?<![a-z])(val\w*?|eval\w*?|dev|metrics)(?![a-z])", re.IGNORECASE)
LOWER = re.compile(r"loss|(?<![a-z])(ppl|perplexity|err|error|wer|cer|mse|rmse|mae|nll|fid|bpb|bpc)(?![a-z])", re.I)
HIGHER = re.compile(
    r"(?<![a-z])(acc|accuracy|f1|auc|auroc|bleu|rouge\w*|map|top\d|m?iou|dice|precision|recall|rew|reward|return"
    r"|psnr|ssim|exact_match|pearson|spearmanr?|correlation|success)(?![a-z])",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Curve:
    name: str
    values: dict[int, float]  # by step, in order
    is_epoch: bool  # the steps are epochs, which no checkpoint places


def direction_of(name: str) -> str | None:
    """min or max, where the name leaves no doubt."""
    is_lower, is_higher = bool(LOWER.search(name)), bool(HIGHER.search(name))
    return (
        "min"
        if is_lower and (not is_higher or "loss" in name.lower())
        else "max"
        if is_higher and not is_lower
        else None
    )


def main_curves(session: Session, run: str, metric: str | None) -> list[Curve]:
    """The one to judge by comes first: `metric`, or else the loss on held-out data if there is one."""
    rows = {row["name"]: row for row in session.rows(NAMES, {"run": run})}

    def merit(name: str) -> tuple[object, ...]:
        row = rows[name]
        is_a_record = "best" in name.lower()  # the best so far, and not this checkpoint's
        return row["is_epoch"], is_a_record, not HELD_OUT.search(name), row["loss_rank"] or 9, natural(name)

    # A lone value, such as Trainer's mean loss of the whole run, is no curve.
    telling = [name for name in rows if direction_of(name) and "test" not in name.lower()]
    ranked = sorted([name for name in telling if rows[name]["n"] > 1] or telling, key=merit)
    of_training = [name for name in ranked if rows[name]["loss_rank"] and not HELD_OUT.search(name)]
    first = [_spelt(metric, list(rows), run)] if metric is not None else ranked[:1]
    names = list(dict.fromkeys([*first, *of_training[:1], *ranked]))[:MOST_SHOWN]
    return [
        Curve(name, dict(session.table(VALUES, {"run": run, "name": name})[1]), rows[name]["is_epoch"])
        for name in names
    ]


def _spelt(metric: str, names: Sequence[str], run: str) -> str:
    fitting = [metric] if metric in names else [name for name in names if name.lower() == metric.lower()]
    if len(fitting) == 1:
        return fitting[0]
    known = f"The nearest: {', '.join(nearest(metric, names))}." if names else "Add some with `scan --metrics FILE`."
    raise CkptdiffError(f"{run} has no metric {metric}. {known}")

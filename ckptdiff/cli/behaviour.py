"""`effect` and `average`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ckptdiff.cli import options as shared
from ckptdiff.cli.output import print_rows, say, warn, width
from ckptdiff.errors import CkptdiffError
from ckptdiff.render.files import PLOT_FORMATS, check_suffix
from ckptdiff.wording import safe


@click.command()
@click.argument("a", type=shared.PATH)
@click.argument("b", type=shared.PATH)
@shared.flags("evaluate", "text")
@click.option("--by", type=shared.choice("layer", "family"), help="Also score A with each of these taken from B.")
@click.option("--points", metavar="N", default=5, help="How many models to score on the line. [default: 5]")
@click.option("--align", is_flag=True, help="First put B's units in A's order, as `similar` does.")
@shared.together(shared.flags("heads"), shared.adapters_base)
@click.option("--out", metavar="FILE", type=shared.PATH, help="Also draw it, as PNG, SVG, PDF or HTML.")
@shared.together(shared.rename, shared.device, shared.form)
def effect(out: str | None, form: str, **options: Any) -> None:
    """Say whether two models behave differently, and where.

    It scores the models on the straight line from A to B.

    \b
    Examples:
      ckptdiff effect pretrained/ finetuned/ --text sample.txt --by layer
      ckptdiff effect seed1.pt seed2.pt --evaluate evaluation.py:score --align
    """
    if out is not None:
        check_suffix(Path(out), PLOT_FORMATS)
    from ckptdiff.pairwise.effect import EffectRequest, effect_of
    from ckptdiff.render.effect import effect_lines, sentences, write_chart

    found = effect_of(EffectRequest(**options))
    if form == "table":
        say(effect_lines(found, width()), "blue")
    else:
        print_rows(*found.table(), form)
        warn("\n".join(sentences(found)))
    if out is not None:
        write_chart(found, Path(out))
        warn(f"Wrote {out}")


@click.command()
@click.argument("checkpoints", metavar="[CHECKPOINT]...", nargs=-1, type=shared.PATH)
@click.option("--out", metavar="PATH", type=shared.PATH, required=True, help="A new .safetensors file, or a folder.")
@click.option("--weights", metavar="W,W,...", help="How much each counts, as 1,1,2. [default: all alike]")
@click.option("--run", metavar="RUN", help="Take the checkpoints from this run in the store.")
@click.option("--last", metavar="N", type=click.IntRange(2), help="With --run: its last N.")
@click.option("--top", metavar="N", type=click.IntRange(2), help="With --run: its best N, as `timeline` judges.")
@click.option("--metric", metavar="NAME", help="With --top: the metric to judge by.")
@click.option("--allow-unrelated", is_flag=True, help="Also average models whose weights do not correlate.")
@shared.together(shared.adapters_base, shared.rename, shared.store)
def average(
    checkpoints: Sequence[str],
    out: str,
    weights: str | None,
    allow_unrelated: bool,
    base: str | None,
    rename: Sequence[str],
    store: str | None,
    **of_a_run: Any,
) -> None:
    """Write the mean of several checkpoints' weights.

    A folder gets what `from_pretrained` needs.

    \b
    Examples:
      ckptdiff average step800.pt step900.pt --out mean.safetensors
      ckptdiff average --run seed1 --top 3 --out averaged/
    """
    from ckptdiff.arguments import naming_of
    from ckptdiff.pairwise.average import write_average

    try:
        shares = [float(each) for each in (weights or "").replace(",", " ").split()]
    except ValueError as error:
        raise CkptdiffError(f"--weights {weights} is not a list of numbers. Write it like 1,1,2.") from error
    given = [(each, naming_of(rename, None)) for each in checkpoints]
    if any(value is not None for value in of_a_run.values()):
        if checkpoints or rename:
            raise CkptdiffError("--run takes the files and their names from the store. Give it or them, and not both.")
        given = _of_a_run(store, **of_a_run)
    write_average(given, out, shares, base, allow_unrelated)
    say(map(safe, [f"Wrote {out}, the mean of:", *(f"  {getattr(each, 'path', each)}" for each, _ in given)]))


def _of_a_run(store: str | None, run: str | None, last: int | None, top: int | None, metric: str | None) -> list[Any]:
    from ckptdiff.answers.timeline.chosen import chosen_checkpoints
    from ckptdiff.derive.session import session

    if run is None or (last is None) == (top is None) or (metric is not None and top is None):
        raise CkptdiffError("--run goes with either --last N or --top N, and --metric with --top.")
    with session(store) as opened:
        return chosen_checkpoints(opened, run, last or top or 0, top is not None, metric)

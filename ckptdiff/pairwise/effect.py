"""`effect`: score the models that lie between two, to see whether their difference matters, and where."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ckptdiff.arguments import naming_of
from ckptdiff.behaviour.evaluators import evaluator_of
from ckptdiff.behaviour.predictions import Score, disagreement
from ckptdiff.behaviour.scoring import score
from ckptdiff.behaviour.state_dicts import StateDict, model_names, state_dict
from ckptdiff.derive.better import better_by_name
from ckptdiff.errors import CkptdiffError, refuse_first
from ckptdiff.formats.checkpoint import Checkpoint
from ckptdiff.formats.merged import is_adapter
from ckptdiff.kernels.devices import Demand
from ckptdiff.measure.workers import devices
from ckptdiff.names import family_of, lined_up
from ckptdiff.options import Location, listed, taking
from ckptdiff.pairwise.overview import layer_of
from ckptdiff.pairwise.sides import Sides, blaming, merged_into, open_sides
from ckptdiff.progress import Meter
from ckptdiff.similarity.results import WHOLE, Options
from ckptdiff.sorting import natural
from ckptdiff.wording import some

if TYPE_CHECKING:
    import polars as pl

GROUPS: dict[str, Callable[[str], str]] = {"layer": layer_of, "family": family_of}
OWN_COLUMNS = ("name", "share", "disagreement", "rel_l2")
MOST_POINTS = 101


class Point(NamedTuple):
    name: str  # the whole model, or the layer that was taken from B
    share: float  # of the way from A to B
    metrics: dict[str, float]
    disagreement: float | None  # with A
    rel_l2: float | None  # of a layer: how far apart it is in A and B, over its norm in A


@dataclass(frozen=True, slots=True)
class Effect:
    line: list[Point]
    layers: list[Point]
    better: dict[str, str]  # min or max, for the metrics whose names show it
    has_running_statistics: bool
    is_aligned: bool

    @property
    def metrics(self) -> list[str]:
        return list(self.line[0].metrics)

    def table(self) -> tuple[list[str], list[list[Any]]]:
        names = [f"scored/{name}" if name in OWN_COLUMNS else name for name in self.metrics]
        rows = [
            [each.name, each.share, *map(each.metrics.get, self.metrics), each.disagreement, each.rel_l2]
            for each in (*self.line, *self.layers)
        ]
        return [*OWN_COLUMNS[:2], *names, *OWN_COLUMNS[2:]], rows


@dataclass(frozen=True, slots=True)
class EffectRequest:
    a: Location
    b: Location
    evaluate: Location | None = None
    text: Location | None = None
    by: str | None = None
    points: int = 5
    align: bool = False
    heads: int | None = None
    base: Location | None = None
    rename: str | Iterable[str] = ()
    device: str = "auto"


@taking(EffectRequest)
def effect(request: EffectRequest) -> "pl.DataFrame":
    """The rows that `ckptdiff effect --format csv` gives with the same options."""
    import polars as pl

    columns, rows = effect_of(request).table()
    return pl.DataFrame(rows, dict.fromkeys(columns, pl.Float64) | {"name": pl.String}, orient="row")


def effect_of(request: EffectRequest) -> Effect:
    if (evaluator := evaluator_of(request.evaluate, request.text)) is None:
        raise CkptdiffError("effect needs an evaluation. Give --evaluate FILE.py:FUNCTION, or --text FILE.")
    _check(request)
    sides = _whole_models(request)
    sides = replace(sides, a=sides.a.model_alone(), b=sides.b.model_alone())
    # Only --text runs on the device, and it runs the model many times.
    demand = Demand(0 if evaluator.function else 10 * sides.a.source.nbytes, has_matrices=True)
    names, pool = model_names(sides.a), devices(request.device, demand)
    in_b = _names_in_b(sides.a, sides.b)
    a = _state(sides.a, {name: name for name in sides.a.weights}, only=sides.a.weights)
    b = a | _state(sides.b, in_b)
    groups: dict[str, set[str]] = defaultdict(set)
    for name in sorted(set(names.values()), key=natural) if request.by else ():
        groups[GROUPS[request.by or ""](name)].add(name)

    def scored(share: float, taken: Collection[str] = a) -> Score:
        """A, with these weights that far towards B's. The function gets copies, which it may change."""
        made = {name: _between(a[name], b[name], share if name in taken else 0) for name in a}
        state, folders = {name: made[kept] for name, kept in names.items()}, [*sides.a.folders, *sides.b.folders]
        with blaming(sides.a.source if share == 0 else sides.b.source):
            found = pool.lend(lambda backend: score(evaluator, state, folders, backend.name))
        meter.advance(nbytes)
        return found

    shares, nbytes = [at / (request.points - 1) for at in range(request.points)], sum(x.nbytes for x in a.values())
    with Meter() as meter:
        meter.expect(nbytes * (request.points + len(groups) + request.align), "Scoring")
        start, end = scored(0), scored(1)
        if request.align:
            b = a | _state(_aligned(sides, request), in_b)
            _check_is_the_same(end, scored(1), sides.b)
        scores = (start, *map(scored, shares[1:-1]), end)
        line, layers = [_point(WHOLE, share, found, start) for share, found in zip(shares, scores, strict=True)], []
        for group, members in groups.items():
            found = start if all(torch.equal(a[name], b[name]) for name in members) else scored(1, members)
            layers.append(_point(group, 1, found, start, _apart(a, b, members - sides.a.buffers)))
    has_statistics = any(name.endswith("running_var") for name in names)
    return Effect(line, layers, better_by_name(list(start.metrics)), has_statistics, request.align)


def _check(request: EffectRequest) -> None:
    refusals = {
        f"--by {request.by} is none of {', '.join(GROUPS)}.": request.by not in (None, *GROUPS),
        f"--points {request.points} leaves out the middle. Give an odd number from 3 to {MOST_POINTS}.": request.points
        not in range(3, MOST_POINTS + 1, 2),
        "--heads says how to align. Give --align too.": request.heads is not None and not request.align,
    }
    refuse_first(refusals)


def _whole_models(request: EffectRequest) -> Sides:
    """Between two adapters, the line is that between their sums with the base, and not that between their factors."""
    naming = naming_of(listed(request.rename), None)
    sides = open_sides(request.a, request.b, naming, request.base)
    if not is_adapter(sides.a):
        return sides
    a, b = (merged_into(None, each, naming) for each in (sides.a, sides.b))
    return Sides(a, b, naming, sides.cache, lined_up(a.shapes(), b.shapes()))


def _names_in_b(first: Checkpoint, second: Checkpoint) -> dict[str, str]:
    """Of each of A's weights. A buffer, such as a causal mask, may have been saved by one side alone."""
    ours, theirs = model_names(first), model_names(second)
    spelt = lined_up(ours, theirs)
    in_b = {spelt.get(name, name): kept for name, kept in theirs.items()}  # a tie in A must be one in B
    shapes = [{n: side.weights[k].shape for n, k in of.items()} for side, of in ((first, ours), (second, in_b))]
    unfit = [name for name in first.weights if shapes[0][name] != shapes[1].get(name)]
    unfit += [name for kept in second.weights if in_b.get(ours.get(name := spelt.get(kept, kept), "")) != kept]
    lone = (first.buffers - in_b.keys()) | ({spelt.get(name, name) for name in second.buffers} - ours.keys())
    if unfit := [name for name in unfit if name not in lone]:
        raise CkptdiffError(
            f"{first.source.path} and {second.source.path} are not one architecture, so no model lies between them: "
            f"{some(list(dict.fromkeys(unfit)))} do not line up. If they were only renamed, use --rename."
        )
    return {name: in_b[name] for name in first.weights if name in in_b}


def _state(model: Checkpoint, own_names: Mapping[str, str], only: Collection[str] | None = None) -> StateDict:
    with blaming(model.source):
        state = state_dict(model, only)
    return {name: state[own] for name, own in own_names.items()}


def _aligned(sides: Sides, request: EffectRequest) -> Checkpoint:
    from ckptdiff.pairwise.similar import aligned, matched

    return aligned(sides, matched(sides, Options(heads=request.heads), request.device))


def _check_is_the_same(own: Score, moved: Score, model: Checkpoint) -> None:
    """The wiring is read from names, and the function can tell whether it was read rightly."""
    are_close = all(math.isclose(own.metrics[n], moved.metrics[n], rel_tol=0.01, abs_tol=1e-4) for n in own.metrics)
    if not are_close or (_disagreement(own, moved) or 0) > 0.01:
        raise CkptdiffError(
            f"{model.source.path} scores differently with its units in A's order, so either its layers are not wired "
            "as their names suggest, or the evaluation is random. Leave out --align."
        )


def _between(a: torch.Tensor, b: torch.Tensor, share: float) -> torch.Tensor:
    """Counters come from the nearer end. What is equal stays so, also if it is infinite."""
    if share in (0, 1) or not (a.is_floating_point() or a.is_complex()) or torch.equal(a, b):
        return (a if share < 0.5 else b).clone()
    dtype = a.dtype if a.dtype == b.dtype else torch.promote_types(a.dtype, b.dtype)
    wide = torch.promote_types(dtype, torch.float32) if dtype.itemsize > 1 else torch.float32
    return a.to(wide).lerp(b.to(wide), share).to(dtype)


def _point(name: str, share: float, found: Score, start: Score, rel_l2: float | None = None) -> Point:
    return Point(name, share, found.metrics, _disagreement(start, found), rel_l2)


def _disagreement(a: Score, b: Score) -> float | None:
    if a.predictions is None or b.predictions is None or a.predictions.inputs != b.predictions.inputs:
        return None
    return disagreement(a.predictions, b.predictions)


def _apart(a: Mapping[str, torch.Tensor], b: Mapping[str, torch.Tensor], names: Iterable[str]) -> float | None:
    """Beyond a cast, as `diff` has it."""
    pairs = [(a[name], b[name]) for name in names if a[name].is_floating_point()]
    starts = (x.to(y.dtype) if y.itemsize <= x.itemsize else x for x, y in pairs)
    apart = math.hypot(*(torch.dist(x.double(), y.double()).item() for x, (_, y) in zip(starts, pairs, strict=True)))
    size = math.hypot(*(torch.linalg.vector_norm(x.double()).item() for x, _ in pairs))
    return apart / size if size else None

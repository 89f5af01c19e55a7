"""Two models to a row for each matrix, and one for the whole."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from ckptdiff.errors import CkptdiffError
from ckptdiff.similarity.cka import Carrier, Cka, ckas
from ckptdiff.similarity.matching import Matcher, Orders, n_rounds, reordered, shuffled_anchors
from ckptdiff.similarity.models import Model
from ckptdiff.similarity.results import WHOLE, Alike, Options
from ckptdiff.similarity.wiring.layout import Hints, Wiring
from ckptdiff.sorting import natural

CHUNK = 1 << 20


class Products(NamedTuple):
    ab: float
    aa: float
    bb: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(sum(self))


@dataclass(frozen=True, slots=True)
class Likeness:
    rows: list[Alike]  # the whole model's first
    wiring: Wiring  # B's
    orders: Orders
    is_copy: bool  # whether B in A's order is A

    @property
    def moved(self) -> list[str]:
        """The sets of units whose order differs between A and B."""
        return [units for units, order in self.orders.items() if (order[1:] < order[:-1]).any()]


def expected_bytes(a: Model, b: Model, options: Options) -> int:
    """For a progress bar. A round reads a matrix once for each of its two axes."""
    nbytes = sum(t.numel * t.dtype.itemsize for model in (a, b) for t in model.tensors.values())
    return nbytes * (2 if options.cka_only else 4 + 2 * (2 * n_rounds(b) - 1))


def likeness(a: Model, b: Model, options: Options) -> Likeness:
    hints = _hints(b, a, options)
    wiring_a, wiring = a.wiring(_hints(a, b, options)), b.wiring(hints)
    shared = [name for name in b.parameters if name in a.tensors and a.tensors[name].shape == b.tensors[name].shape]
    plain = {name: _products(a.values(name), b.values(name)) for name in shared}
    led = [name for name in wiring.paths if name in wiring_a.paths and name in a.tensors and name in b.tensors]
    by_cka = dict(ckas(Carrier(a, wiring_a), Carrier(b, wiring), led))

    orders, is_copy, aligned, chance = Orders(), False, {}, {}
    if not options.cka_only:
        copy = _as_a_copy(a, b, plain, hints)
        wiring_a, wiring = (copy[0], copy[0]) if copy else (wiring_a, wiring)
        names, is_copy = _comparable(wiring_a, wiring, plain), copy is not None
        orders = copy[1] if copy else Matcher(a, b, wiring, names).orders({})
        matrices = list(filter(b.is_matrix, names))
        aligned = _reordered_products(a, b, wiring, matrices, orders)
        if anchors := shuffled_anchors(wiring):
            chance = _reordered_products(a, b, wiring, matrices, Matcher(a, b, wiring, names).orders(anchors))

    rows = []
    for name in _matrices(a, b, wiring):
        cka = by_cka.get(name, Cka(None, reason=wiring.unplaced.get(name) or "no anchors reach it"))
        reasons = [cka.reason, None if options.cka_only or name in aligned else _why_unmatched(name, plain, wiring)]
        if name not in a.tensors or name not in b.tensors:
            reasons = [f"only {'A' if name in a.tensors else 'B'} has it"]
        cosines = [_cosine(products, [name]) for products in (aligned, chance, plain)]
        rows.append(_row(name, cka._replace(reason="; ".join(dict.fromkeys(filter(None, reasons)))), cosines))
    if all(products.is_finite for products in plain.values()):
        names = [row.name for row in rows]
        whole = _row(WHOLE, _mean_cka(rows), [_cosine(products, names) for products in (aligned, chance, plain)])
    else:
        whole = _row(WHOLE, Cka(None, reason="some of the weights are not finite"), [None] * 3)
    return Likeness([whole, *rows], wiring, orders, is_copy)


def _comparable(wiring_a: Wiring, wiring: Wiring, plain: Mapping[str, Products]) -> list[str]:
    finite = (name for name in wiring.axes if name in plain and plain[name].is_finite)
    return [name for name in finite if not wiring.doubt(name) and wiring_a.axes.get(name) == wiring.axes[name]]


def _as_a_copy(a: Model, b: Model, plain: Mapping[str, Products], hints: Hints) -> tuple[Wiring, Orders] | None:
    """If B is A with its units shuffled: how. That settles what the names leave in doubt."""
    is_complete = len(plain) == len(a.parameters) == len(b.parameters)
    if not is_complete or not all(math.isclose(each.aa, each.bb) for each in plain.values()):
        return None
    wiring = b.wiring(replace(hints, is_copy=True))
    orders = Matcher(a, b, wiring, _comparable(wiring, wiring, plain)).orders({})
    sides = ((a.values(name), reordered(b.values(name), wiring.axes.get(name, ()), orders)) for name in plain)
    return (wiring, orders) if all(torch.equal(*pair) for pair in sides) else None


def _hints(model: Model, other: Model, options: Options) -> Hints:
    """A bare file of weights has no config, and is taken to have that of the other."""
    config = model.checkpoint.facts.config or other.checkpoint.facts.config
    return Hints(config=config, heads=options.heads, is_chain=options.chain)


def check_options(a: Model, b: Model, options: Options) -> None:
    """For two models alone. In a scan, an option is for those models that need it."""
    wiring = b.wiring(_hints(b, a, options))
    if options.heads and wiring.n_heads is None:
        raise CkptdiffError("--heads is for a transformer, and this model was not read as one. Leave it out.")
    if options.heads and wiring.n_heads != options.heads:
        raise CkptdiffError(f"--heads {options.heads} is not the {wiring.n_heads} of the model's config. Leave it out.")
    if options.chain and "chain" not in wiring.kind:
        raise CkptdiffError("--chain is for a chain of layers, and this model was not read as one. Leave it out.")


def _products(x: torch.Tensor, y: torch.Tensor) -> Products:
    totals = torch.zeros(3, dtype=torch.float64, device=x.device)
    for chunks in zip(torch.split(x.reshape(-1), CHUNK), torch.split(y.reshape(-1), CHUNK), strict=True):
        u, v = (chunk.double() for chunk in chunks)
        totals += torch.stack([u @ v, u @ u, v @ v])
    return Products(*totals.tolist())


def _reordered_products(
    a: Model, b: Model, wiring: Wiring, names: Sequence[str], orders: Orders
) -> dict[str, Products]:
    return {name: _products(a.values(name), reordered(b.values(name), wiring.axes[name], orders)) for name in names}


def _matrices(a: Model, b: Model, wiring: Wiring) -> list[str]:
    names = {name for side in (a, b) for name in side.parameters if side.is_matrix(name)}
    return [name for name in wiring.axes if name in names] + sorted(names - wiring.axes.keys(), key=natural)


def _why_unmatched(name: str, plain: Mapping[str, Products], wiring: Wiring) -> str:
    if name not in plain:
        return "its shapes differ"
    return (
        (wiring.doubt(name) or "it is wired differently in A and in B") if plain[name].is_finite else "it is not finite"
    )


def _cosine(products: Mapping[str, Products], names: Sequence[str]) -> float | None:
    """Of these tensors as one vector."""
    ab, aa, bb = (sum(products[name][column] for name in names if name in products) for column in range(3))
    norms = math.sqrt(aa) * math.sqrt(bb)
    return max(-1.0, min(1.0, ab / norms)) if 0 < norms < math.inf else None


def _mean_cka(rows: Sequence[Alike]) -> Cka:
    reasons = [row.reason for row in rows if row.reason]
    reason = f"{len(reasons)} of {len(rows)} matrices lack a measure" if reasons else None
    if len(reasons) == len(rows) and len(set(reasons)) <= 1:
        reason = min(reasons, default="it has no matrix")
    if values := [row.cka for row in rows if row.cka is not None]:
        return Cka(statistics.fmean(values), min(row.n_anchors for row in rows if row.n_anchors), reason)
    return Cka(None, reason=reason)


def _row(name: str, cka: Cka, cosines: Sequence[float | None]) -> Alike:
    aligned, chance, plain = cosines
    return Alike(
        name=name,
        cka=cka.value,
        aligned_cosine=aligned,
        chance_cosine=chance,
        cosine=plain,
        n_anchors=cka.n_anchors,
        reason=cka.reason or None,
    )

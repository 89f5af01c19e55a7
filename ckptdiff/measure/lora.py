"""LoRA as what it does: norms and distances of the scaled product B·A, without ever forming it."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckptdiff.formats.checkpoint import WEIGHT, Checkpoint
from ckptdiff.formats.files import Reader
from ckptdiff.formats.tensors import shape_text
from ckptdiff.measure.align import Cell
from ckptdiff.measure.open_unit import OpenUnit
from ckptdiff.measure.rows import columns_of
from ckptdiff.records import Columns

FACTOR = re.compile(r"(.+)\.lora_(A\.weight|embedding_A)")
Matrix = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Product:
    """`left @ right`, with the scale in `left`."""

    left: Matrix
    right: Matrix

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.left), self.right.shape[1]

    def dot(self, other: "Product") -> float:
        return float(np.sum((self.left.T @ other.left) * (self.right @ other.right.T)))

    def squared_distance(self, other: "Product") -> float:
        """The difference is [L₁ −L₂]·[R₁; R₂]. With Q·T = [L₁ −L₂], it has the norm of T·[R₁; R₂].

        That subtracts before it squares, as the three dot products would not.
        """
        if np.array_equal(self.left, other.left) and np.array_equal(self.right, other.right):
            return 0.0
        if self.left.shape == other.left.shape:
            # L₁R₁ − L₂R₂ = (L₁ − L₂)R₁ + L₂(R₁ − R₂), which is exact for a change in the last bits.
            left, right = [self.left - other.left, other.left], [self.right, self.right - other.right]
        else:
            left, right = [self.left, -other.left], [self.right, other.right]
        stacked = np.hstack(left)
        if not np.isfinite(stacked).all():
            return math.nan
        return float(np.sum((np.linalg.qr(stacked, mode="r") @ np.vstack(right)) ** 2))


def lora_tables(run: OpenUnit, cells: list[Cell]) -> dict[str, Columns]:
    places = {member.id: index for index, member in enumerate(run.members)}
    norms: list[tuple[object, ...]] = []
    distances: list[tuple[object, ...]] = []
    for layer, factors in adapted_layers(cells, run.checkpoints):
        products = {}
        for factor in factors:
            with run.blaming(factor.member), np.errstate(all="ignore"):
                if product := product_of(run.reader, run.checkpoints[factor.member], layer, factor):
                    products[factor.member] = product, len(norms)
                    norms.append(
                        (
                            factor.member,
                            layer,
                            shape_text(product.shape),
                            math.prod(product.shape),
                            product.dot(product),
                        )
                    )
        for index, pair in enumerate(run.unit.job.pairs):
            if places[pair.a] in products and places[pair.b] in products:
                (a, row_a), (b, row_b) = products[places[pair.a]], products[places[pair.b]]
                if a.shape == b.shape:
                    with np.errstate(all="ignore"):
                        distances.append((row_a, row_b, index, a.squared_distance(b), a.dot(b)))
    if not norms:
        return {}
    return {
        "lora_cells": columns_of(("member", "name", "shape", "numel", "sq"), norms),
        "lora_links": columns_of(("a", "b", "pair", "sq", "dot"), distances),
    }


def adapted_layers(cells: list[Cell], checkpoints: Mapping[int, Checkpoint]) -> Iterator[tuple[str, list[Cell]]]:
    """Each layer among the cells, and its factor A in each member that has one."""
    layers: dict[str, list[Cell]] = {}
    if any(checkpoint.lora for checkpoint in checkpoints.values()):
        for cell in cells:
            factor = FACTOR.fullmatch(cell.name) if cell.role == WEIGHT and not cell.suffix else None
            if factor and _scale(checkpoints[cell.member].lora or {}, factor[1], 1) is not None:
                layers.setdefault(factor[1], []).append(cell)
    return iter(layers.items())


def product_of(reader: Reader, checkpoint: Checkpoint, layer: str, a: Cell) -> Product | None:
    b = checkpoint.weights.get(layer + a.name.removeprefix(layer).replace("_A", "_B"))
    if b is None or len(b.shape) < 2 or not b.numel or not a.tensor.numel:
        return None
    rank = a.tensor.shape[0]
    if b.numel != b.shape[0] * rank:
        return None
    scale = _scale(checkpoint.lora or {}, layer, rank) or 0.0
    left, right = (tensor.values(reader).astype(np.float64) for tensor in (b, a.tensor))
    return Product(scale * left.reshape(-1, rank), right.reshape(rank, -1))


def _scale(config: dict[str, Any], layer: str, rank: int) -> float | None:
    """PEFT's `scaling`. A key of `alpha_pattern` is taken as plain text: a file's regex is never run."""
    patterns = config.get("alpha_pattern") or {}
    bare = layer.removeprefix("base_model.model.")
    matching = (
        alpha for key, alpha in patterns.items() if f".{bare}".endswith("." + key.replace("\\.", ".").lstrip("^"))
    )
    alpha = next(matching, config.get("lora_alpha"))
    if config.get("peft_type") != "LORA" or not isinstance(alpha, int | float):
        return None
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)

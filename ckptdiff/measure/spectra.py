"""The largest singular values of a weight, or of its change, in memory that does not hold the matrix.

A matrix with a short side of up to EXACT_SIDE gets its whole Gram matrix, which is exact. A larger
one gets seeded subspace iteration (Halko, Martinsson and Tropp, 2011): its values are lower bounds.
Both work in float64 on blocks of rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from ckptdiff.formats.files import Reader
from ckptdiff.formats.tensors import Tensor, View
from ckptdiff.measure.open_unit import OpenUnit
from ckptdiff.measure.rows import columns_of
from ckptdiff.records import Columns
from ckptdiff.selectors import Selector

KEPT = 64
SUBSPACE = 256
PASSES = 6
EXACT_SIDE = 1024
BLOCK_ELEMENTS = 1 << 22


@dataclass(frozen=True, slots=True)
class Spectrum:
    singular_values: list[float]
    sq: float  # the squared Frobenius norm, exactly
    is_exact: bool


def spectra_tables(run: OpenUnit, device: str) -> dict[str, Columns]:
    selectors = [Selector.parse(text) for text in run.unit.job.selectors]
    places = {member.id: index for index, member in enumerate(run.members)}
    references = {places[pair.b]: places[pair.a] for pair in run.unit.job.pairs}
    found = []
    for index, checkpoint in run.checkpoints.items():
        member, earlier = run.members[index], {}
        if (reference := references.get(index)) in run.checkpoints:
            spelt = run.members[reference].lined_up
            earlier = {spelt.get(name, name): t for name, t in run.checkpoints[reference].weights.items()}
        for name, tensor in checkpoint.weights.items() if member.own else ():
            key = member.lined_up.get(name, name)
            wanted = run.unit.holds(key) and any(selector.matches(name) for selector in selectors)
            if wanted and is_matrix(tensor) and name not in checkpoint.buffers:
                changes = key in earlier and earlier[key].shape == tensor.shape
                for target, minus in [("weight", None), *([("change", earlier[key])] if changes else [])]:
                    with run.blaming(index):
                        spectrum = spectrum_of(run.reader, tensor, minus, device)
                        found.append(
                            (
                                index,
                                name,
                                target,
                                spectrum.singular_values,
                                spectrum.sq,
                                spectrum.is_exact,
                            )
                        )
                run.progress(tensor.numel * tensor.dtype.itemsize)
    return {"spectra": columns_of(("member", "name", "target", "singular_values", "sq", "is_exact"), found)}


def is_matrix(tensor: Tensor) -> bool:
    """A convolution counts as its output channels against the rest."""
    return tensor.dtype.floating and len(tensor.shape) > 1 and 1 < tensor.shape[0] < tensor.numel


def spectrum_of(reader: Reader, tensor: Tensor, minus: Tensor | None, device: str) -> Spectrum:
    rows, columns = tensor.shape[0], tensor.numel // tensor.shape[0]
    side = min(rows, columns)
    # Work on the short side, unless that would read a large matrix column by column.
    turned = rows < columns and (side <= EXACT_SIDE or columns > 16 * rows)

    def blocks() -> Iterator[torch.Tensor]:
        width = rows if turned else columns
        step = max(1, BLOCK_ELEMENTS // width) * width
        sides = [View(t.dtype, (columns, rows), t, 0, (1, columns)) if turned else t for t in (tensor, minus) if t]
        for first in range(0, tensor.numel, step):
            read = (side.values(reader, first, min(step, tensor.numel - first)) for side in sides)
            block, *other = (torch.from_numpy(np.asarray(values)).to(device).double() for values in read)
            yield (block - other[0] if other else block).view(-1, width)

    basis = None
    if side > EXACT_SIDE:
        seeded = torch.Generator().manual_seed(0)
        basis = torch.randn(rows if turned else columns, SUBSPACE, generator=seeded, dtype=torch.float64).to(device)
    for _ in range(1 if basis is None else PASSES):
        basis = basis if basis is None else torch.linalg.qr(basis).Q
        image, sq = torch.zeros((), dtype=torch.float64, device=device), 0.0
        for block in blocks():
            image = image + block.T @ (block if basis is None else block @ basis)
            sq += float((block * block).sum())
        if not math.isfinite(sq):
            return Spectrum([math.nan] * min(KEPT, side), sq, basis is None)
        gram, basis = (image, None) if basis is None else (basis.T @ image, image)
    values = torch.linalg.eigvalsh(gram).flip(0)[: min(KEPT, side)].clamp(min=0).sqrt()
    return Spectrum(values.tolist(), sq, basis is None)

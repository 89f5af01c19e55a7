"""Where one rank's piece of a DTensor lies in the whole tensor."""

import math
from dataclasses import dataclass
from typing import Any

from ckptdiff.formats.containers.pickles import Record
from ckptdiff.formats.tensors import Shape, Tensor, Unreadable


@dataclass(slots=True, eq=False)
class Shard:
    shape: Shape  # of the whole tensor
    corner: Shape
    local: Tensor


def shard_of(local: Any, shape: Shape, spec: Record) -> Shard | Unreadable:
    if not isinstance(local, Tensor):
        return Unreadable("its local shard is not a plain tensor")
    mesh = spec.fields["mesh"].fields
    ranks, coordinates = _mesh_shape(mesh), mesh["_coordinate_on_dim"]
    plain, strided = [], []
    for placement, count, index in zip(spec.fields["placements"], ranks, coordinates, strict=True):
        kind, fields = placement.kind.name, placement.fields
        if type(count) is not int or type(index) is not int or not 0 <= index < count:
            raise ValueError("a rank outside its mesh")
        if kind == "Shard":
            plain.append((fields["dim"], count, index))
        elif kind == "_StridedShard":
            strided.append((fields["dim"], count, index, fields["split_factor"]))
        elif kind != "Replicate":
            return Unreadable(f"its placement is {kind}, so no rank holds its values")
    # FSDP over tensor parallelism cuts the piece that the later mesh dimensions left.
    for axis, count, index, split_factor in strided:
        if split_factor != math.prod(n for other, n, _ in plain if other == axis):
            return Unreadable("its shards are interleaved in a way that is not supported")
        plain.append((axis, count, index))
    corner, sizes = [0] * len(shape), list(shape)
    for axis, count, index in plain:
        each = -(-sizes[axis] // count)
        skipped = min(sizes[axis], each * index)
        corner[axis], sizes[axis] = corner[axis] + skipped, min(each, sizes[axis] - skipped)
    if local.numel != math.prod(sizes) or (local.numel and local.shape != tuple(sizes)):
        return Unreadable("its local shard does not have the shape that its placement gives")
    return Shard(shape, tuple(corner), local)


def _mesh_shape(mesh: dict[str, Any]) -> list[int]:
    """These fields are private to torch: `mesh` is a tensor of ranks in older releases."""
    if isinstance(mesh.get("mesh"), Tensor):
        return list(mesh["mesh"].shape)
    layout = mesh["_layout"].fields
    axes = [axis.fields["shape"] for axis in layout["axes"]] if "axes" in layout else layout["shape"]
    return [math.prod(map(int, axis[:8])) if isinstance(axis, tuple) else axis for axis in axes]

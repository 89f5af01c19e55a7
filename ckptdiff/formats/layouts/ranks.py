"""One `torch.save` file for each rank, holding that rank's shards of DTensors, or its replica of the model."""

import re
from typing import Any

import numpy as np

from ckptdiff.errors import CheckpointError
from ckptdiff.formats import containers, ties
from ckptdiff.formats.checkpoint import WEIGHT, Contents, Folder, Source
from ckptdiff.formats.containers.dtensor import Shard
from ckptdiff.formats.containers.pickles import mapping
from ckptdiff.formats.files import File, Reader
from ckptdiff.formats.layouts.plain import BYSTANDER, COMPANION, FILLER
from ckptdiff.formats.tensors import Tensor, joined
from ckptdiff.formats.tree import contents_of

NAME = "ranks"
ORDER = 1

RANK = re.compile(r"(?<![a-z])rank[_=-]?(\d{1,6})")
WORLD = re.compile(r"world_size_(\d{1,6})")
SAMPLE = 1024
FURTHEST = 0.7  # that a replica lies, in norms. Unrelated weights lie 1.4 apart


def find(folder: Folder) -> list[Source]:
    steps: dict[str, list[File]] = {}
    for name, file in sorted(folder.files.items()):
        if RANK.search(name) and name.endswith((".pt", ".pth", ".bin", ".ckpt")) and not BYSTANDER.match(name):
            steps.setdefault(FILLER.sub("", COMPANION.sub("", WORLD.sub("", RANK.sub("", name)))), []).append(file)
    # `lora_rank8.pt` is no rank of anything: a set of ranks starts at 0, or says how many it has.
    sets = {rest: files for rest, files in steps.items() if any(_rank(f) == 0 or WORLD.search(f.name) for f in files)}
    return [Source(NAME, files[0].path if rest else folder.path, tuple(files)) for rest, files in sets.items()]


def read(reader: Reader, source: Source) -> Contents:
    kinds: dict[str, list[File]] = {}
    for file in sorted(source.files, key=lambda file: (bool(COMPANION.search(file.name)), _rank(file))):
        kinds.setdefault(RANK.sub("rank_{}", file.name), []).append(file)
    merged = [_merge(reader, pattern, files) for pattern, files in kinds.items()]
    for other in merged[1:]:
        merged[0].optimizers += other.optimizers
    return merged[0]


def _rank(file: File) -> int:
    return int(RANK.findall(file.name)[0])


def _merge(reader: Reader, pattern: str, files: list[File]) -> Contents:
    world = max([_rank(files[-1]) + 1, *map(int, WORLD.findall(pattern))])
    if missing := set(range(world)) - set(map(_rank, files)):
        name = pattern.replace("{}", str(min(missing)))
        raise CheckpointError("missing_shard", f"{name} is missing. Copy every rank's files.")
    ranks = [contents_of(reader, containers.load(reader, file), "dtensor_ranks") for file in files]
    first = ranks[0]
    for name, tensor in first.tensors.get(WEIGHT, {}).items():
        if not isinstance(tensor, Tensor) or world == 1:
            continue
        others = {_rank(file): rank.tensors[WEIGHT].get(name) for file, rank in zip(files[1:], ranks[1:], strict=True)}
        alike = {rank: t for rank, t in others.items() if isinstance(t, Tensor) and t.shape == tensor.shape}
        is_matrix = len(tensor.shape) > 1 or "flat_param" in name
        if is_matrix and not (len(alike) == len(others) and _is_replica(reader, tensor, alike[world - 1])):
            raise CheckpointError(
                "unsupported_format",
                f"{name} differs between ranks but is no DTensor, so nothing says how its parts fit. "
                "Save it with torch.distributed.checkpoint. If they are replicas, `ckptdiff diff` takes two of them.",
            )
        first.replicas[name] = alike
    for role, tensors in first.tensors.items():
        _join_all(tensors, [rank.tensors[role] for rank in ranks])
    for index, optimizer in enumerate(first.optimizers):
        states = [mapping(rank.optimizers[index].get("state")) for rank in ranks]
        for key, state in mapping(optimizer.get("state")).items():
            _join_all(mapping(state), [mapping(of_rank.get(key)) for of_rank in states])
    return first


def _is_replica(reader: Reader, a: Tensor, b: Tensor) -> bool:
    """Replicas that are out of step stay close, and parts of one matrix are unrelated."""
    if ties.equal(reader, a, b, most=SAMPLE):
        return True
    x, y = (side.values(reader, 0, min(SAMPLE, side.numel)).astype(np.float64) for side in (a, b))
    with np.errstate(all="ignore"):
        return bool(np.linalg.norm(x - y) < FURTHEST * np.linalg.norm(x - x.mean()))


def _join_all(into: dict[Any, Any], ranks: list[dict[Any, Any]]) -> None:
    for key, value in into.items():
        if isinstance(value, Shard):
            shards = [(s.corner, s.local) for rank in ranks if isinstance(s := rank.get(key), Shard)]
            into[key] = joined(str(key), value.local.dtype, value.shape, shards)

"""One `torch.save` file for each rank, holding that rank's shards of DTensors."""

import re
from typing import Any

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

RANK = re.compile(r"(?<![a-z])rank[_=-]?(\d{1,6})")
WORLD = re.compile(r"world_size_(\d{1,6})")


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
        last = ranks[-1].tensors[WEIGHT].get(name)
        is_matrix = (isinstance(tensor, Tensor) and len(tensor.shape) > 1) or "flat_param" in name
        if is_matrix and not (isinstance(last, Tensor) and ties.equal(reader, tensor, last, most=1024)):
            raise CheckpointError(
                "unsupported_format",
                f"{name} differs between ranks but is no DTensor, so nothing says how its parts fit. "
                "Save it with torch.distributed.checkpoint.",
            )
    for role, tensors in first.tensors.items():
        _join_all(tensors, [rank.tensors[role] for rank in ranks])
    for index, optimizer in enumerate(first.optimizers):
        states = [mapping(rank.optimizers[index].get("state")) for rank in ranks]
        for key, state in mapping(optimizer.get("state")).items():
            _join_all(mapping(state), [mapping(of_rank.get(key)) for of_rank in states])
    return first


def _join_all(into: dict[Any, Any], ranks: list[dict[Any, Any]]) -> None:
    for key, value in into.items():
        if isinstance(value, Shard):
            shards = [(s.corner, s.local) for rank in ranks if isinstance(s := rank.get(key), Shard)]
            into[key] = joined(str(key), value.local.dtype, value.shape, shards)

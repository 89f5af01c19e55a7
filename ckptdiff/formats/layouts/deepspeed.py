"""DeepSpeed: with or without ZeRO, as a pipeline, or with experts in files of their own."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ckptdiff.errors import CheckpointError
from ckptdiff.formats import containers
from ckptdiff.formats.checkpoint import WEIGHT, Contents, Folder, Source
from ckptdiff.formats.containers.pickles import mapping
from ckptdiff.formats.facts import facts_of
from ckptdiff.formats.files import File, Reader, stat
from ckptdiff.formats.layouts import huggingface
from ckptdiff.formats.optimizers.zero import PART, RANK, Saved, add_zero
from ckptdiff.formats.tensors import Unreadable
from ckptdiff.sorting import natural

NAME = "deepspeed"
ORDER = -2

LAYER = re.compile(r"layer_(\d+)(-model_\d+)?-model_states\.pt")
EXPERT = re.compile(r"(layer_\d+_)?expert_\d+_mp_rank_\d+_model_states\.pt")
OF_EXPERTS = "the files do not say which rank held the state of which expert. Its weights are measured"


def find(folder: Folder) -> list[Source]:
    names = sorted(name for name in folder.files if name.endswith(("model_states.pt", "_optim_states.pt")))
    if not any(map(PART.search, names)):
        return []
    return [Source(NAME, folder.path, tuple(folder.files[name] for name in names))]


def read(reader: Reader, source: Source) -> Contents:
    files = sorted(source.files, key=lambda file: natural(file.name))
    layers, experts = ([file for file in files if kind.fullmatch(file.name)] for kind in (LAYER, EXPERT))
    stages = _by_part(file for file in files if "model_states" in file.name and file not in experts)
    if not stages.get(0):
        raise _missing("mp_rank_00_model_states.pt")
    models = [mapping(containers.load(reader, of_stage[0])) for of_stage in stages.values()]
    if any(re.search(r"-model_0*[1-9]", file.name) for file in layers) or (len(stages) > 1 and not layers):
        raise CheckpointError(
            "unsupported_format",
            "DeepSpeed with tensor parallelism is not supported, since the files do not say how the slices of a tensor "
            "fit. Consolidate it first.",
        )
    if layers and len(stages) < models[0].get("mp_world_size", 0):
        raise _missing("the model_states.pt of a rank")
    weights = dict(mapping(models[0].get("module")))
    for file in (*layers, *experts):
        prefix = f"{int(layer[1])}." if (layer := LAYER.fullmatch(file.name)) else ""
        weights |= {f"{prefix}{key}": tensor for key, tensor in mapping(containers.load(reader, file)).items()}
    buffers = {name for model in models for name in model.get("buffer_names") or ()}
    contents = Contents(NAME, {WEIGHT: weights}, facts=facts_of(reader, models[0]), buffers=buffers)
    if n_experts := models[0].get("num_experts"):
        if len(experts) < (sum(n_experts) if isinstance(n_experts, list) else n_experts):
            raise _missing("the file of an expert")
        weights["optimizer"] = Unreadable(OF_EXPERTS)
    else:
        _add_optimizers(reader, contents, models, stages, _by_part(f for f in files if "optim_states" in f.name))
    groups = (group for optimizer in contents.optimizers for group in optimizer["param_groups"])
    if layers and sum(len(group["params"]) for group in groups) > len(weights):
        raise _missing("the file of a layer")
    # Trainer keeps its own records one folder up.
    outer = (stat(posixpath.join(posixpath.dirname(source.path), name)) for name in huggingface.RECORDS)
    records = {file.name: file for file in outer if file}
    if "trainer_state.json" in records and "checkpoint-" in posixpath.basename(posixpath.dirname(source.path)):
        huggingface.add_records(reader, contents.facts, records)
        huggingface.add_adapter(reader, contents, records)
    return contents


def _by_part(files: Iterable[File]) -> dict[int, list[File]]:
    parts = defaultdict(list)
    for file in files:
        if part := PART.search(file.name):
            parts[int(part[1])].append(file)
    return dict(sorted(parts.items()))


def _missing(what: str) -> CheckpointError:
    return CheckpointError("missing_shard", f"{what} is missing. Copy every rank's files.")


def _add_optimizers(
    reader: Reader,
    contents: Contents,
    models: Sequence[Saved],
    model_files: dict[int, list[File]],
    optimizer_files: dict[int, list[File]],
) -> None:
    plain = []
    for model, (part, files) in zip(models, model_files.items(), strict=True):
        if part in optimizer_files or RANK.search(files[0].name) or model.get("param_shapes"):
            add_zero(reader, contents, model, files, optimizer_files.get(part, []))
        elif optimizer := mapping(model.get("optimizer")):
            plain.append(mapping(optimizer.get("optimizer_state_dict")) or optimizer)
    contents.optimizers += [_end_to_end(plain)] if len(plain) > 1 else plain


def _end_to_end(stages: Sequence[Saved]) -> Saved:
    """The stages' optimizers as one, whose groups have their parameters in the model's order."""
    state: dict[int, Any] = {}
    groups: dict[int, Saved] = {}
    for stage in stages:
        for index, group in enumerate(stage["param_groups"]):
            whole = groups.setdefault(index, group | {"params": []})
            for key in group["params"]:
                whole["params"].append(len(state))
                state[len(state)] = stage["state"].get(key, {})
    return {"state": state, "param_groups": list(groups.values())}

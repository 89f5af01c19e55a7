"""Keras 3: a `.keras` zip of a config and HDF5, or that HDF5 file alone. Variables have numbers, not names."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ckptdiff.errors import CheckpointError
from ckptdiff.formats import containers
from ckptdiff.formats.checkpoint import EMA, WEIGHT, Contents, Folder, Source
from ckptdiff.formats.containers import hdf5, torch_zip
from ckptdiff.formats.containers.cursor import too_new
from ckptdiff.formats.containers.pickles import mapping
from ckptdiff.formats.facts import count, flattened, number
from ckptdiff.formats.files import File, Reader
from ckptdiff.formats.optimizers.kinds import RAW_EPS
from ckptdiff.formats.tensors import Tensor
from ckptdiff.sorting import natural

NAME = "keras"
ORDER = 2

NEWEST = 3
WEIGHTS_FILE = "model.weights.h5"
OPTIMIZER = re.compile(r"((?:.*/)?\w*optimizer\w*(?:/inner_optimizer)?)/vars/\d+")
NO_WEIGHT = re.compile(r"(^|/)_?(\w*metrics?\w*|\w*tracker|seed_generator)(/|$)")
NORM = re.compile(r"((?:.*\.)?(batch_)?normalization(?:_\d+)?\.)(\d)")
STATES = {
    "Adam": ("exp_avg", "exp_avg_sq"),
    "AdamW": ("exp_avg", "exp_avg_sq"),
    "SGD": ("momentum",),
    "RMSprop": ("square_avg",),
}
Variables = dict[str, Any]


def find(folder: Folder) -> list[Source]:
    names = (name for name in sorted(folder.files) if name.lower().endswith((".keras", ".h5")) and name[0] != ".")
    return [Source(NAME, folder.files[name].path, (folder.files[name],)) for name in names]


def read(reader: Reader, source: Source) -> Contents:
    config, datasets = _open(reader, source.files[0])
    if datasets.attributes & {"keras_version", "layer_names"}:
        raise CheckpointError(
            "unsupported_format", "it is in the HDF5 of Keras 2. Load it in Keras 3, and save it as .keras."
        )
    weights: Variables = {}
    optimizers: dict[str, list[Any]] = {}
    for path in sorted((path for path in datasets.tensors if "vars/" in path), key=natural):
        if optimizer := OPTIMIZER.fullmatch(path):
            optimizers.setdefault(optimizer[1], []).append(datasets.tensors[path])
        elif not NO_WEIGHT.search(path):
            weights[".".join(part for part in path.split("/") if part not in ("layers", "vars"))] = datasets.tensors[
                path
            ]
    if not weights and datasets.tensors:
        raise CheckpointError(
            "not_a_checkpoint", "it is HDF5, but has no variables of Keras. Leave it out with --exclude."
        )
    contents = Contents(NAME, {WEIGHT: weights}, in_model_order=False, buffers=_statistics(weights))
    compiled = mapping(mapping(config.get("compile_config")).get("optimizer"))
    compiled = mapping(mapping(compiled.get("config")).get("inner_optimizer")) or compiled  # under a loss scale
    for path, variables in optimizers.items():
        if f"{path}/inner_optimizer" not in optimizers:
            described = compiled if path.startswith("optimizer") else {}
            described = described or _by_its_name(datasets.names.get(f"{path}/vars", ""), variables, weights)
            _add_optimizer(reader, contents, variables, described, _trainable(config, "", contents))
    settings = {
        key: value for key, value in mapping(compiled.get("config")).items() if key not in ("name", "learning_rate")
    }
    schedule = mapping(mapping(compiled.get("config")).get("learning_rate"))
    contents.facts.config = flattened(
        settings | {"class": compiled.get("class_name"), "schedule": schedule.get("config")} if compiled else {},
        "compile",
    )
    return contents


def _statistics(weights: Variables) -> set[str]:
    """All of a Normalization's variables, and the last two of a BatchNormalization, which has up to two before them."""
    norms = filter(None, map(NORM.fullmatch, weights))
    return {norm[0] for norm in norms if not norm[2] or f"{norm[1]}{int(norm[3]) + 2}" not in weights}


def _open(reader: Reader, file: File) -> tuple[dict[str, Any], hdf5.Datasets]:
    whole, head = torch_zip.Archive(file, 0, file.size), containers.head_of(reader, file)
    if not head.startswith(b"PK"):
        return {}, hdf5.load(reader, whole)
    members = {info.filename: info for info in torch_zip.members_of(reader, whole)}
    if not {WEIGHTS_FILE, "config.json", "metadata.json"} <= members.keys():
        raise CheckpointError(
            "unsupported_format", f"it has no {WEIGHTS_FILE} with its config. Save it with model.save()."
        )
    metadata, config = (
        json.loads(torch_zip.content_of(reader, whole, members[f"{name}.json"])) for name in ("metadata", "config")
    )
    if int(metadata["keras_version"].partition(".")[0]) > NEWEST:
        raise too_new("Keras", metadata["keras_version"], NEWEST)
    return config, hdf5.load(reader, torch_zip.nested(reader, whole, members[WEIGHTS_FILE]))


def _by_its_name(name: str, variables: list[Any], weights: Variables) -> dict[str, Any]:
    """With no config, it is plain Adam if it is called so and has just two variables for each of some weights."""
    shapes = [getattr(variable, "shape", None) for variable in variables[2 - len(variables) % 2 :]]
    held = Counter(getattr(weight, "shape", None) for weight in weights.values())
    is_adam = re.fullmatch(r"adamw?(_\d+)?", name) and shapes[::2] == shapes[1::2] and Counter(shapes[::2]) <= held
    return {"class_name": "Adam"} if is_adam else {}


def _trainable(model: dict[str, Any], prefix: str, contents: Contents) -> list[str] | None:
    """The trainable variables in the optimizer's order. A layer with layers of its own does not record theirs."""
    layers = mapping(model.get("config")).get("layers")
    if not isinstance(layers, list):
        return None
    names: list[str] = []
    used = Counter[str]()
    for layer in layers:
        kind = re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", layer["class_name"])).lower()
        path = f"{prefix}{kind}_{used[kind]}." if used[kind] else f"{prefix}{kind}."
        used[kind] += 1
        own = [name for name in contents.tensors[WEIGHT] if name.startswith(path)]
        if "layers" in layer["config"]:
            if (inner := _trainable(layer, path, contents)) is None:
                return None
            names += inner
        elif own and layer["config"].get("trainable", True):
            if len({name.rpartition(".")[0] for name in own}) > 1:
                return None
            names += (name for name in own if name not in contents.buffers)
    return names


def _add_optimizer(
    reader: Reader, contents: Contents, variables: list[Any], described: dict[str, Any], names: list[str] | None
) -> None:
    settings, weights = mapping(described.get("config")), contents.tensors[WEIGHT]
    counter = (count(reader, variables[0]) or 0) // (settings.get("gradient_accumulation_steps") or 1)
    has_rate = len(variables) > 1 and getattr(variables[1], "shape", None) == ()
    group = {"lr": number(reader, variables[1]) if has_rate else None, "weight_decay": settings.get("weight_decay")}
    if "beta_2" in settings:
        group |= {"betas": (settings.get("beta_1"), settings["beta_2"]), "eps": settings.get("epsilon"), RAW_EPS: True}
    state = variables[1 + has_rate :]
    blocks = _blocks(described, state)
    n = len(state) // sum(map(len, blocks))
    slots: list[dict[str, Any]] = [{"step": counter} for _ in range(n)]
    for (index, role), tensor in zip(_places(blocks, n), state, strict=True):
        slots[index][role] = tensor
    shapes = [next(t.shape for t in slot.values() if isinstance(t, Tensor)) for slot in slots]
    is_named = names is not None and [weights[name].shape for name in names] == shapes
    keys: list[Any] = names if names and is_named else list(range(n))
    if is_named and [EMA] in blocks:
        contents.tensors[EMA] = {key: slot.pop(EMA) for key, slot in zip(keys, slots, strict=True)}
    contents.optimizers.append(
        {"state": dict(zip(keys, slots, strict=True)), "param_groups": [group | {"params": keys}]}
    )
    contents.facts.step = max(counter, contents.facts.step or 0)


def _blocks(described: dict[str, Any], state: list[Any]) -> list[list[str]]:
    """The roles in the order of the file. Those of one block take turns over the parameters."""
    settings = mapping(described.get("config"))
    own = STATES.get(described.get("class_name", ""), ())
    if described.get("class_name") == "RMSprop" and (settings.get("momentum") or settings.get("centered")):
        own = ()
    extras = ((EMA, "use_ema"), ("gradient_accumulator", "gradient_accumulation_steps"))
    blocks = [
        *([role] for role, key in extras if settings.get(key)),
        list(own),
        *([["max_exp_avg_sq"]] if settings.get("amsgrad") else []),
    ]
    return blocks if own and len(state) % sum(map(len, blocks)) == 0 else [["state"]]


def _places(blocks: list[list[str]], n: int) -> Iterator[tuple[int, str]]:
    return ((index, role) for block in blocks for index in range(n) for role in block)

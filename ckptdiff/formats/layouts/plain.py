"""One file for each checkpoint, perhaps with its optimizer or its EMA in a file beside it."""

import re

from ckptdiff.errors import CheckpointError
from ckptdiff.formats import containers, flat
from ckptdiff.formats.array_trees import contents_of_arrays
from ckptdiff.formats.checkpoint import WEIGHT, Contents, Folder, Source
from ckptdiff.formats.containers.arrays import ArrayTree
from ckptdiff.formats.containers.pickles import mapping
from ckptdiff.formats.containers.safetensors import SortedTensors
from ckptdiff.formats.files import File, Reader
from ckptdiff.formats.layouts import lightning, mmengine
from ckptdiff.formats.tree import contents_of

NAME = "plain"
ORDER = 3

SUFFIX = r"\.(pt|pth|ckpt|chkpt|safetensors|sft|torch|gguf|onnx|msgpack|h5|keras|eqx)(\.tar)?"
WORDS = r"(model|ckpt|checkpoint|weights|optim|step|iter|epoch|round)"
OF_ARRAYS = rf".*({WORDS}|param|state|snapshot|agent|policy|actor|critic|best|last|final).*\.(npz|pkl|pickle)"
# Data sets have these suffixes too, so they count only under a checkpoint's name.
CHECKPOINT = re.compile(rf".*{SUFFIX}|.*{WORDS}.*\.(bin|tar)|{OF_ARRAYS}|{WORDS}[-_]?\d+", re.IGNORECASE)
# Those of frameworks that are not read: TensorFlow, Paddle, MXNet, NeMo, Core ML and Flux.
FOREIGN = re.compile(
    r".*\.(data-00000-of-\d{5}|pdparams|params|nemo|tflite|mlmodel|caffemodel|jld2|hdf5|ggml|pt2)|saved_model\.pb"
)
TEMPORARY = re.compile(rf".*({SUFFIX}|\.bin)[._-](tmp|temp|part|partial|incomplete)\w*", re.IGNORECASE)
BYSTANDER = re.compile(
    r"\.|(.*[_.-])?(rng|random_states?|(lr_)?scheduler|scaler|sampler|dataloader|training_args|extra_state|tokenizer"
    r"|vecnormalize|replay_buffer)"
    r"(_states?)?([_-][\w-]*\d)?\.",
    re.IGNORECASE,
)
COMPANION = re.compile(r"(?<![a-z])(optimi[sz]er|optim|opt|ema)(?![a-z])", re.IGNORECASE)
FILLER = re.compile(rf"{SUFFIX}$|\.(bin|npz|pkl)$|(?<![a-z])({WORDS}|state|dict|net)(?![a-z])|[^a-z0-9]", re.IGNORECASE)


def find(folder: Folder) -> list[Source]:
    files = [
        file
        for name, file in sorted(folder.files.items())
        if TEMPORARY.fullmatch(name)
        or FOREIGN.fullmatch(name)
        or (CHECKPOINT.fullmatch(name) and not BYSTANDER.match(name))
    ]
    # `optimizer_500.pt` goes with the one other file of which no more than `500` is left either.
    groups = {file.path: [file] for file in files}
    models: dict[str, list[File]] = {}
    companions = []
    for file in files:
        if COMPANION.search(file.name):
            companions.append(file)
        else:
            models.setdefault(FILLER.sub("", file.name), []).append(file)
    for file in companions:
        partners = models.get(FILLER.sub("", COMPANION.sub("", file.name)), [])
        if len(partners) == 1:
            groups[partners[0].path] += groups.pop(file.path)
    return [Source(NAME, path, tuple(group)) for path, group in groups.items()]


def read(reader: Reader, source: Source) -> Contents:
    main, *companions = source.files
    if FOREIGN.fullmatch(main.name):
        raise containers.unsupported(f"The format of {main.name}")
    if TEMPORARY.fullmatch(main.name):
        raise CheckpointError(
            "unfinished",
            f"{main.name} is a temporary file. If no trainer is writing it, delete or rename it.",
        )
    saved = containers.load(reader, main)
    if "pytorch-lightning_version" in mapping(saved):
        contents = lightning.contents(reader, saved, source)
    elif mmengine.is_swapped(mapping(saved)):
        contents = mmengine.contents(reader, mapping(saved))
    else:
        contents = _contents(reader, saved, "safetensors" if isinstance(saved, SortedTensors) else "torch")
    for file in companions:
        add_companion(reader, contents, file)
    return contents


def _contents(reader: Reader, saved: object, layout: str) -> Contents:
    return contents_of_arrays(reader, saved) if isinstance(saved, ArrayTree) else contents_of(reader, saved, layout)


def add_companion(reader: Reader, contents: Contents, file: File) -> None:
    other = _contents(reader, containers.load(reader, file), contents.layout)
    if "ema" not in file.name.lower():
        flat.take_as_optimizer(reader, other)
    contents.optimizers += other.optimizers
    if "ema" in file.name.lower():
        contents.tensors["ema"] = other.tensors.get("ema") or other.tensors.get(WEIGHT, {})
    if contents.facts.step is None:
        contents.facts.step = other.facts.step
    contents.facts.config = other.facts.config | contents.facts.config
    contents.facts.scheduler = contents.facts.scheduler or other.facts.scheduler

"""One file for each checkpoint, perhaps with its optimizer or its EMA in a file beside it."""

import re

from ckptdiff.errors import CheckpointError
from ckptdiff.formats import containers
from ckptdiff.formats.checkpoint import WEIGHT, Contents, Folder, Source
from ckptdiff.formats.containers.pickles import mapping
from ckptdiff.formats.containers.safetensors import SortedTensors
from ckptdiff.formats.files import File, Reader
from ckptdiff.formats.layouts import lightning
from ckptdiff.formats.tree import contents_of

NAME = "plain"

SUFFIX = r"\.(pt|pth|ckpt|chkpt|safetensors|sft|torch|gguf|onnx|msgpack|h5|keras)(\.tar)?"
WORDS = r"(model|ckpt|checkpoint|weights|optim|step|iter|epoch)"
# Data sets are .bin and .tar files too, so those count only under a telling name.
CHECKPOINT = re.compile(rf".*{SUFFIX}|.*{WORDS}.*\.(bin|tar)|{WORDS}[-_]?\d+", re.IGNORECASE)
TEMPORARY = re.compile(rf".*({SUFFIX}|\.bin)[._-](tmp|temp|part|partial|incomplete)\w*", re.IGNORECASE)
BYSTANDER = re.compile(
    r"\.|(.*[_.-])?(rng|random_states?|(lr_)?scheduler|scaler|sampler|dataloader|training_args|extra_state|tokenizer)"
    r"(_states?)?([_-][\w-]*\d)?\.",
    re.IGNORECASE,
)
COMPANION = re.compile(r"(?<![a-z])(optimi[sz]er|optim|opt|ema)(?![a-z])", re.IGNORECASE)
FILLER = re.compile(rf"{SUFFIX}$|\.bin$|(?<![a-z])({WORDS}|state|dict|net)(?![a-z])|[^a-z0-9]", re.IGNORECASE)
ORBAX = ("_CHECKPOINT_METADATA", "_METADATA", "manifest.ocdbt")


def find(folder: Folder) -> list[Source]:
    if markers := [folder.files[name] for name in ORBAX if name in folder.files]:
        return [Source(NAME, folder.path, (markers[0],))]
    files = [
        file
        for name, file in sorted(folder.files.items())
        if TEMPORARY.fullmatch(name) or (CHECKPOINT.fullmatch(name) and not BYSTANDER.match(name))
    ]
    # `optimizer_500.pt` goes with the one other file of which no more than `500` is left either.
    groups = {file.path: [file] for file in files}
    models: dict[str, list[File]] = {}
    for file in files:
        if not COMPANION.search(file.name):
            models.setdefault(FILLER.sub("", file.name), []).append(file)
    for file in files:
        partners = models.get(FILLER.sub("", COMPANION.sub("", file.name)), [])
        if COMPANION.search(file.name) and len(partners) == 1:
            groups[partners[0].path] += groups.pop(file.path)
    return [Source(NAME, path, tuple(group)) for path, group in groups.items()]


def read(reader: Reader, source: Source) -> Contents:
    main, *companions = source.files
    if main.name in ORBAX:
        raise containers.unsupported("Orbax")
    if TEMPORARY.fullmatch(main.name):
        raise CheckpointError(
            "unfinished",
            f"{main.name} is a temporary file. If no trainer is writing it, delete or rename it.",
        )
    saved = containers.load(reader, main)
    if isinstance(saved, SortedTensors):
        contents = contents_of(reader, saved, "safetensors")
    elif "pytorch-lightning_version" in mapping(saved):
        contents = lightning.contents(reader, saved, source)
    else:
        contents = contents_of(reader, saved, "torch")
    for file in companions:
        add_companion(reader, contents, file)
    return contents


def add_companion(reader: Reader, contents: Contents, file: File) -> None:
    other = contents_of(reader, containers.load(reader, file), contents.layout)
    contents.optimizers += other.optimizers
    if "ema" in file.name.lower():
        contents.tensors["ema"] = other.tensors.get("ema") or other.tensors.get(WEIGHT, {})
    if contents.facts.step is None:
        contents.facts.step = other.facts.step
    contents.facts.config = other.facts.config | contents.facts.config
    contents.facts.scheduler = contents.facts.scheduler or other.facts.scheduler

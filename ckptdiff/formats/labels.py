"""What the name of a checkpoint's file or folder says: which step it is of, and which part."""

import re

NUMBER = r"[-_=. ]?([0-9]{1,12})(?![0-9])(k(?![a-z]))?"
EXTENSION = re.compile(
    r"(\.(pt|pth|ckpt|chkpt|safetensors|sft|torch|bin|tar|tmp|gguf|onnx|msgpack|npz|pkl|pickle|zip|keras|weights\.h5|h5))+$",
    re.IGNORECASE,
)
RUN_MARK = re.compile(r"(?<![a-z])(?:seed|run|fold|trial)[-_=]?[0-9]+", re.IGNORECASE)
ALIAS_WORD = re.compile(r"(?<![a-z])(last|latest|best|final)(?![a-z])", re.IGNORECASE)
POSITION = re.compile(
    r"(global_?step|steps?|iter(ation)?s?|it|epochs?|ep|updates?|checkpoint|ckpt|chkpt|snapshot)?([0-9]+k?)?", re.I
)
GENERIC = re.compile(
    r"models?|weights|state|dict|net|network|params|pytorch|fsdp|lit|global|default|full", re.IGNORECASE
)
OPTIMIZER = re.compile(r"(?<![a-z])(?:optimi[sz]ers?|optims?|opt)(?:_?states?)?(?=[a-z]?(?![a-z]))", re.IGNORECASE)
AVERAGE = re.compile(r"(?<![a-z])(ema|swa)(?![a-z])", re.IGNORECASE)
NETWORK = re.compile(
    r"(net|model)?[gde]|do|gen(erator)?|dis(c|criminator)?|mpd|msd|actor|critic|policy|value|reward|q(f|net)?[0-9]?|vf|target"
    r"|enc(oder)?|dec(oder)?|teacher|student|unet|vae|transformer|controlnet|backbone|head|classifier|projector|mapping",
    re.IGNORECASE,
)
WORDS = re.compile(r"[-_=. ]+")


def label_of(name: str) -> str:
    """What is left of a name without its step: `net_G` of `10_net_G.pth`, and nothing of `model_best.pt`."""
    stem = ALIAS_WORD.sub("", RUN_MARK.sub("", EXTENSION.sub("", name)))
    words = [word for word in WORDS.split(stem) if not POSITION.fullmatch(word)]
    return "" if all(map(GENERIC.fullmatch, words)) else "_".join(words)


def position_of(name: str) -> tuple[str, ...]:
    """What the files of one step share in their names."""
    stem = EXTENSION.sub("", name).lower()
    words = (POSITION.fullmatch(word) for word in WORDS.split(RUN_MARK.sub("", stem)))
    numbers = (word[3].lstrip("0") for word in words if word and word[3])
    return (*RUN_MARK.findall(stem), *numbers, *ALIAS_WORD.findall(stem))


def network_in(label: str) -> str:
    """Whose optimizer or average a label names."""
    words = WORDS.split(AVERAGE.sub("", OPTIMIZER.sub("", label)).strip("_"))
    return "" if all(GENERIC.fullmatch(word) or not word for word in words) else "_".join(filter(None, words))


def is_network(label: str) -> bool:
    """Whether it is a word for one of the networks that are trained together."""
    return any(map(NETWORK.fullmatch, WORDS.split(label)))


def is_beside(label: str) -> bool:
    return bool(OPTIMIZER.search(label) or AVERAGE.search(label))

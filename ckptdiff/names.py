"""What the name of a tensor says about it."""

import re
from collections.abc import Collection

WRAPPERS = re.compile(r"(?<![^.])(?:_orig_mod|module|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
BUFFER = re.compile(
    r"(?<![^.])(running_mean|running_var|num_batches_tracked|(\w+_)?inv_freq|(\w+_)?mask|masked_bias"
    r"|tril|freqs_cis|cos_cached|sin_cached|n_averaged)$"
)
BUFFER_ENDINGS = (
    "_mean",
    "_var",
    "_tracked",
    "_freq",
    "mask",
    "_bias",
    "tril",
    "_cis",
    "_cached",
    "_averaged",
)
EMBEDDING = re.compile(r"(?<![^.])(wte|shared|tokens?|\w*emb\w*)\.weight$")
HEAD = re.compile(r"(?<![^.])(\w*head|output\w*|decoder|embed_out|vocab_projector|out|unembed\w*)\.weight$")
PARAMETER_NAME = re.compile(
    r"\.(weight|bias)|(^|[._/])(kernel|gamma|beta|theta|params?|lora|layers?|blocks?|[wb]\d*|w[qkvo]|wte)($|[._/])"
    r"|^(weight|bias)$|^(weight|bias)_|_(weight|bias)$",
    re.IGNORECASE,
)
LEARNT = re.compile(r"(?<![^.])(weight|bias|gamma|beta)$")
# A segment that is a number, or that ends in one as Flax's and Keras's do. In `fc1`, it is part of the name.
INDEX = re.compile(r"(?<![^._/])[0-9]+(?=[./]|$)")
NUMBER = re.compile(r"(?<![^./])[0-9]+(?=[./]|$)")
OLD_NORM_NAMES = {"gamma": "weight", "beta": "bias"}


def without_wrappers(key: str) -> str:
    return WRAPPERS.sub("", key) if "_mod" in key or "module." in key else key


def is_buffer(name: str, shape: tuple[int, ...]) -> bool:
    """Whether a float tensor is known by its name to be no parameter."""
    if name.endswith("bias") and len(shape) == 4 and shape[:2] == (1, 1) and shape[2] == shape[3]:
        return True  # GPT-2's causal mask
    return name.endswith(BUFFER_ENDINGS) and BUFFER.search(name) is not None


def modules_of(name: str) -> list[str]:
    """All that it lies in, each with its dot."""
    return [name[: dot.end()] for dot in re.finditer(r"\.", name)]


def common_prefix(names: Collection[str]) -> str:
    """The leading segments that all names share, with the last dot. A lone name has none."""
    if len(names) < 2:
        return ""
    first, last = min(names).split(".")[:-1], max(names).split(".")[:-1]
    shared = 0
    while shared < min(len(first), len(last)) and first[shared] == last[shared]:
        shared += 1
    return "".join(f"{segment}." for segment in first[:shared])


def names_a_slice(text: str) -> bool:
    """Of a selector, or of the name of a row."""
    return text.endswith("]")


def family_of(name: str) -> str:
    """With a star for its layer's index and for each later number. Within a layer, `ln_1` and `ln_2` stay apart."""
    return NUMBER.sub("*", INDEX.sub("*", name, count=1))


def numbers_in(name: str) -> list[str]:
    return INDEX.findall(name)


def layer_prefix(name: str) -> str:
    """Up to its first index, with the dot after it. Empty outside the numbered layers."""
    return name[: index.end() + 1] if (index := INDEX.search(name)) else ""


def in_new_spelling(name: str) -> str:
    module, dot, leaf = name.rpartition(".")
    return module + dot + OLD_NORM_NAMES[leaf] if dot and leaf in OLD_NORM_NAMES else name


def line_up(a: Collection[str], b: Collection[str]) -> tuple[str, str]:
    """The prefixes to take off the names of `a` and of `b` so that the most of them agree."""
    in_a, in_b = set(a), set(b)
    best, most = ("", ""), len(in_a & in_b)
    if 2 * most > min(len(in_a), len(in_b)):
        return best
    for prefix_a in _usual_prefixes(in_a):
        bare_a = {name.removeprefix(prefix_a) for name in in_a}
        for prefix_b in _usual_prefixes(in_b):
            shared = len(bare_a & {name.removeprefix(prefix_b) for name in in_b})
            if shared > most and 2 * shared > min(len(in_a), len(in_b)):
                best, most = (prefix_a, prefix_b), shared
    return best


def lined_up(reference: Collection[str], other: Collection[str]) -> dict[str, str]:
    """The names of `other` that `reference` has under another prefix, or in a norm's other spelling."""
    theirs, ours = line_up(reference, other)
    spelt = {name.removeprefix(theirs): name for name in reference} if theirs != ours else {}
    found = {name: spelt.get(name.removeprefix(ours), name) for name in other}
    left = {in_new_spelling(name.removeprefix(theirs)): name for name in set(reference).difference(found.values())}
    for name in found if left else ():
        if found[name] not in reference:
            found[name] = left.pop(in_new_spelling(name.removeprefix(ours)), name)
    return {name: same for name, same in found.items() if same != name}


def _usual_prefixes(names: set[str]) -> list[str]:
    # A prefix that over half of the names share is a prefix of the middle one.
    segments = sorted(names)[len(names) // 2].split(".")[:-1][:4] if names else []
    prefixes = ["".join(f"{s}." for s in segments[:depth]) for depth in range(len(segments) + 1)]
    return [p for p in prefixes if not p or 2 * sum(name.startswith(p) for name in names) > len(names)]

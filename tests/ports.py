"""A small model, and what ports do to one. Each conversion keeps account of where every tensor comes from."""

import re
from typing import NamedTuple

import torch


class Held(NamedTuple):
    value: torch.Tensor
    sources: tuple


def model(seed, layers=3, width=32):
    """Its vectors are as training leaves them: the gains all near 1, and one bias still zero."""
    generator = torch.Generator().manual_seed(seed)
    shapes = {"embed.weight": (50, width), "stem.weight": (width, 6, 3, 3), "stem.bias": (width,)}
    for layer in range(layers):
        outputs = {"attn.q": width, "attn.k": width // 2, "attn.v": width // 2, "attn.o": width, "up": 3 * width}
        for module, rows in outputs.items():
            shapes |= {f"layers.{layer}.{module}.weight": (rows, width), f"layers.{layer}.{module}.bias": (rows,)}
        shapes |= {f"layers.{layer}.experts.{expert}.weight": (width, 20) for expert in range(3)}
        shapes[f"layers.{layer}.norm.weight"] = (width,)
    made = {name: 0.05 * torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    return {name: value * (name != "stem.bias") + ("norm" in name) for name, value in made.items()}


def held(weights):
    return {name: Held(value, (name,)) for name, value in weights.items()}


def values(port):
    return {name: each.value.contiguous().clone() for name, each in port.items()}


def each(port, pattern, change):
    return {n: h._replace(value=change(h.value)) if re.search(pattern, n) else h for n, h in port.items()}


def joined(port, pattern, new, join):
    groups = {}
    for name, part in port.items():
        groups.setdefault(re.sub(pattern, new, name), []).append(part)
    return {
        name: Held(join([p.value for p in parts]), sum((p.sources for p in parts), ())) if parts[1:] else parts[0]
        for name, parts in groups.items()
    }


def layers_of(port, order):
    outside = {name: part for name, part in port.items() if not name.startswith("layers.")}
    return outside | {
        name.replace(f"layers.{old}.", f"layers.{new}."): part
        for new, old in enumerate(order)
        for name, part in port.items()
        if name.startswith(f"layers.{old}.")
    }


def rotary(port):
    return each(port, r"attn\.[qk]\.", lambda x: x.unflatten(0, (-1, 2, 4)).transpose(1, 2).flatten(0, 2))


def fuse(port):
    return joined(port, r"attn\.[qkv]\.", "attn.qkv.", torch.cat)


def stack(port):
    return joined(port, r"experts\.\d+\.", "experts.", torch.stack)


def split(port):
    kept = {name: part for name, part in port.items() if ".up." not in name}
    return kept | {
        name.replace(".up.", f".{half}."): port[name]._replace(value=value)
        for name in sorted(port.keys() - kept.keys())
        for half, value in zip(("gate", "lift"), port[name].value.chunk(2), strict=True)
    }


def pad(port):
    return each(port, "embed", lambda x: torch.cat([x, x.new_zeros(14, x.shape[1])]))


def transpose(port):
    return each(port, r"layers.*(?<!norm)\.weight", lambda x: x.mT)


def to_flax_kernel(port):
    return each(port, "stem.weight", lambda x: x.permute(2, 3, 1, 0))


def to_heads(port):
    return each(port, r"attn\.o\.weight", lambda x: x.unflatten(1, (4, -1)))


def halve(port):
    return each(port, "", lambda x: x.bfloat16())


def quantise(port):
    """To 255 levels for each row, and back to floats."""

    def rounded(x):
        scale = x.abs().amax(1, keepdim=True) / 127
        return (x / scale).round() * scale

    return each(port, r"attn\.\w+\.weight", rounded)


def rename(port):
    spellings = {"layers": "h", "attn": "mixer", "norm.weight": "ln.gamma", "weight": "kernel", "embed": "table"}
    return {re.sub("|".join(spellings), lambda word: spellings[word[0]], name): part for name, part in port.items()}


def train(port, noise=0.3):
    generator = torch.Generator().manual_seed(7)
    return each(port, "", lambda x: x + noise * x.std() * torch.randn(x.shape, generator=generator))

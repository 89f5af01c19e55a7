"""The order of a model's tensors, guessed from their names. The views use the same patterns."""

import re

from ckptdiff.names import layer_prefix
from ckptdiff.sorting import natural

INPUT = re.compile(r"emb|wte|wpe|shared|token|stem|(^|\.)(conv1|bn1|conv_in|input\w*)\.", re.IGNORECASE)
OUTPUT = re.compile(r"head|classifier|embed_out|unembed|(^|\.)cls\.", re.IGNORECASE)
# A transformer layer's parts, in their order.
IN_A_LAYER = [
    re.compile(words)
    for words in (
        *(r"^(ln_?1|norm1|input_layernorm)", r"q_\w+\.|query|qkv|c_attn", r"k_\w+\.|key", r"v_\w+\.|value"),
        *(
            r"(?<!post_)att",
            r"^(ln_?2|norm2|post_att|sa_layer)",
            r"gate|up_|c_fc|fc1|lin1|intermediate",
            r"mlp|ffn|fc2",
        ),
    )
]


def by_depth(name: str) -> tuple[object, ...]:
    """A sort key for where a file has lost the model's order: the input, the layers, the rest, and the head."""
    layer = layer_prefix(name)
    stage = 1 if layer else 3 if OUTPUT.search(name) else 0 if INPUT.search(name) else 2
    rest = name.removeprefix(layer)
    within = next((at for at, words in enumerate(IN_A_LAYER) if layer and words.search(rest)), len(IN_A_LAYER))
    return stage == 3, "decoder" in name.split(".")[:2], stage, natural(layer), within, natural(rest)

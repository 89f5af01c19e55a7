"""Transformers, by the patterns of `transformers.toml`: one stream, and in each block heads and hidden units."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ckptdiff.names import family_of
from ckptdiff.similarity.wiring.chains import anchor_kernel
from ckptdiff.similarity.wiring.draft import Draft, Unwirable
from ckptdiff.similarity.wiring.layout import Axis, AxisStretch, Hints, Path
from ckptdiff.similarity.wiring.vocabulary import OUTSIDE, Design, design_of, look_up, pattern, tables
from ckptdiff.sorting import natural

STREAM = "stream"
ATTENTION_OUT = "stream < q"
FEED_FORWARD_OUT = re.compile(r"(.*[0-9]\.)(?:mlp|ffn?)\.(?:c_proj|down_proj|fc2)")  # for blocks with no attention
HEADS_KEY = re.compile(r"(.*\.)?(n_?heads?|num_heads|num_attention_heads|attention_heads)")
WITH_TIED_HEAD = re.compile("LMHead|CausalLM|MaskedLM")
WITH_POOLED = re.compile("SequenceClassification|MultipleChoice|PreTraining|NextSentence")
FEWEST_CLASSES = 16  # for the head to carry anchors. With fewer, the embedding has more to tell


@dataclass(slots=True)
class Parts:
    """The modules that have a pattern, with what it says of each."""

    blocks: dict[str, dict[str, str]]
    outside: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))  # by table


def recognises(names: Collection[str]) -> bool:
    return bool(_blocks([name.removesuffix(".weight") for name in names]))


def wire(draft: Draft, hints: Hints) -> None:
    model_type = hints.config.get("model.model_type")
    design = design_of(draft.shapes, model_type)
    parts = _parts(draft, design)
    inner = [(module, meaning) for block in parts.blocks.values() for module, meaning in block.items()]
    shapes = [draft.shape(module) for module, meaning in inner if meaning.endswith("< stream")]
    if not shapes or any(len(shape) != 2 or 0 in shape for shape in shapes):
        raise Unwirable("its blocks are not made of linear layers")
    is_turned = design.name == "GPT-2" and shapes[0][1] == 3 * shapes[0][0]  # as Hugging Face's Conv1D is
    stream = (AxisStretch(STREAM, shapes[0][0 if is_turned else 1]),)
    heads = [_attention_of(module) for module, meaning in inner if meaning == ATTENTION_OUT]
    like = "" if design.name == "other" else f" like {design.name}"
    draft.wiring.kind = f"a transformer{like}" if heads else "a stack of feed-forward blocks"
    draft.wiring.n_heads = _n_heads(hints) if heads else None

    outside = {STREAM: stream, "pooled": _pooled(parts, hints, stream)}
    for table in OUTSIDE[:2]:
        _place_outside(draft, parts.outside[table], outside)
    for block, modules in parts.blocks.items():
        _place_block(draft, block, modules, stream, is_turned)
    for table in OUTSIDE[2:]:
        _place_outside(draft, parts.outside[table], outside)
    _lead_anchors(draft, parts, is_turned)

    has_positions = design.is_rotary or bool(parts.outside["positions"]) or not heads
    has_slopes = any("alibi" in f"{key}{value}" and value != "false" for key, value in hints.config.items())
    if model_type and model_type not in design.model_types:
        draft.doubt([STREAM], f"it is not known what the order of units means to a model of type {model_type}")
    elif why := _why_held(parts, hints, len(heads), has_positions):
        draft.anchor(STREAM, stream[0].n)
        if not _is_bare(draft, parts):
            draft.wiring.remarks.append(f"The residual stream stays in its order, since {why}.")
    if has_slopes or not (has_positions or design.is_torch):
        draft.doubt(heads, "it has no table of positions, so its heads may each have a slope by their place (ALiBi)")
    _add_unplaced(draft, parts, heads)


def _blocks(modules: Collection[str]) -> list[str]:
    (text,) = (text for text, meaning in tables()["block"].items() if meaning == ATTENTION_OUT)
    found = (
        {match[1] for match in map(ending.fullmatch, modules) if match} for ending in (pattern(text), FEED_FORWARD_OUT)
    )
    return sorted(next(filter(None, found), ()), key=natural)


def _parts(draft: Draft, design: Design) -> Parts:
    for name in filter(pattern(tables()["tensors"]["still"]).fullmatch, draft.shapes):
        draft.ignore(name)
    parts, table = Parts({block: {} for block in _blocks(draft.modules)}), design.block | tables()["block"]
    ranked = []
    for module in sorted(draft.modules, key=natural):
        block = _block_of(module, parts)
        if block is not None and (found := look_up(table, module.removeprefix(block), is_whole=True)):
            ranked.append((found[0], block, module, found[1]))
        elif not block:
            # A parameter that stands alone, such as a class token, is taken as a module of its own.
            names = [module] if "weight" in draft.modules[module] else list(draft.modules[module].values())
            for name in names:
                draft.modules.setdefault(name, {"weight": name})
                meanings = ((kind, look_up(tables()[kind], name)) for kind in OUTSIDE)
                if kind_and_meaning := next(((kind, found[1]) for kind, found in meanings if found), None):
                    parts.outside[kind_and_meaning[0]][name] = kind_and_meaning[1]
    for _, block, module, meaning in sorted(ranked):
        parts.blocks[block][module] = meaning
    # A square layer among several heads may feed another.
    heads = parts.outside["heads"]
    for module in [module for module in heads if len(heads) > 1 and len(set(draft.shape(module))) == 1]:
        del heads[module]
    return parts


def _block_of(name: str, parts: Parts) -> str | None:
    prefixes = [name[: dot.end()] for dot in re.finditer(r"\.", name)]
    return next((prefix for prefix in [*reversed(prefixes), ""] if prefix in parts.blocks), None)


def _attention_of(module: str) -> str:
    """BERT's `attention.self.query` and `attention.output.dense` are of one attention."""
    return re.sub(r"(\.(self|output)|(?<=attention)\.attention)?\.\w+$", "", module)


def _n_heads(hints: Hints) -> int | None:
    values = {value for key, value in hints.config.items() if HEADS_KEY.fullmatch(key)}
    configured = int(min(values)) if len(values) == 1 and re.fullmatch("[1-9][0-9]{0,5}", min(values)) else None
    return configured or hints.heads


def _pooled(parts: Parts, hints: Hints, stream: Axis) -> Axis:
    """A classifier may read the pooler or the stream. One order for both is right in either case."""
    is_read = "classes < pooled" in parts.outside["heads"].values()
    is_lone = list(parts.outside["others"].values()).count("pooled < stream") == 1
    architectures = hints.config.get("model.architectures", "null")
    is_told = WITH_POOLED.search(architectures) if architectures != "null" else hints.is_copy
    return (AxisStretch("pooled", stream[0].n),) if is_read and is_lone and is_told else stream


def _place_outside(draft: Draft, modules: dict[str, str], known: Mapping[str, Axis]) -> None:
    """Those that do not fit are taken out of `modules`."""
    for module, meaning in list(modules.items()):
        shape = draft.shape(module) or (1,)
        axes = {
            "classes": draft.anchor(f"{module} classes", shape[0]),
            "inputs": draft.anchor(f"{module} inputs", shape[1:2][0] if shape[1:] else 1),
        }
        if not _place(draft, module, meaning, {**known, **axes}, is_turned=False):
            del modules[module]


def _place_block(draft: Draft, block: str, modules: dict[str, str], stream: Axis, is_turned: bool) -> None:
    def size(module: str, is_output: bool) -> int:
        return (*draft.shape(module), 1, 1)[is_output == is_turned]

    widths = [size(module, is_output=False) for module, meaning in modules.items() if meaning == "stream < hidden"]
    known = {STREAM: stream, "hidden": (AxisStretch(f"{block}hidden", widths[0]),)} if widths else {STREAM: stream}
    heads = {}
    for attention, n_q in (
        (_attention_of(m), size(m, is_output=False)) for m in modules if modules[m] == ATTENTION_OUT
    ):
        sizes = {meaning: size(m, is_output=True) for m, meaning in modules.items() if _attention_of(m) == attention}
        n_k = sizes.get("k < stream") or (sizes.get("q k v < stream", 3 * n_q) - n_q) // 2
        heads[attention] = _heads(draft, attention, n_q, n_k, sizes.get("fused < stream"))
    for module, meaning in list(modules.items()):
        if not _place(draft, module, meaning, known | heads.get(_attention_of(module), {}), is_turned):
            del modules[module]
    # Units that nothing writes have a part that was not recognised.
    written = {
        span.units
        for module in modules
        for axis in draft.wiring.axes.get(draft.weight(module), ())[is_turned:][:1]
        for span in axis
    }
    draft.doubt({f"{block}hidden", *heads} - written, f"a layer of {block[:-1]} was not recognised")


def _heads(draft: Draft, attention: str, n_q: int, n_k: int, n_fused: int | None) -> dict[str, Axis]:
    n_heads = draft.wiring.n_heads or 1
    if n_fused:
        draft.doubt([attention], "it is not known how its heads lie in a fused matrix of that name")
    elif not draft.wiring.n_heads:
        draft.doubt([attention], "no config gives the number of heads. --heads N does")
    if n_q % n_heads or n_k <= 0 or n_q % n_k or n_k % (n_q // n_heads):
        draft.doubt([attention], f"{n_heads} heads do not fit its width of {n_q}")
    if attention in draft.wiring.unsure:
        q, k = AxisStretch(attention, 1, n_q), AxisStretch(attention, 1, n_k)
    else:
        q, k = AxisStretch(attention, n_heads, each := n_q // n_heads), AxisStretch(attention, n_k // each, each)
    fused = AxisStretch(attention, 1, n_fused or 0)
    return {"q": (q,), "k": (k,), "v": (k,), "qkv": (AxisStretch(attention, q.n, 3 * q.each),), "fused": (fused,)}


def _place(draft: Draft, module: str, meanings: str, known: Mapping[str, Axis], is_turned: bool) -> bool:
    name, shape = draft.weight(module), draft.shape(module)
    for meaning in meanings.split(" | "):
        sides = [side.split() for side in meaning.split(" < ")]
        if meaning == "rows":
            rows = [draft.anchor(f"{module} axis {axis}", size) for axis, size in enumerate(shape[:-1])]
            is_placed = len(draft.modules[module]) == 1 and bool(name) and draft.place({name: (*rows, known[STREAM])})
        elif meaning == "still":
            # A norm within a head is shared by all heads.
            if is_placed := len(shape) == 1 and "q" in known and known["q"][0].each % max(shape[0], 1) == 0:
                draft.follow(module, ())
        elif any(word not in known for side in sides for word in side):
            is_placed = False
        else:
            outputs, *inputs = (tuple(span for word in side for span in known[word]) for side in sides)
            is_placed = (
                draft.layer(module, outputs, *inputs, is_turned=is_turned) if inputs else draft.follow(module, outputs)
            )
        if is_placed:
            return True
    return False


def _lead_anchors(draft: Draft, parts: Parts, is_turned: bool) -> None:
    """Through the embedding to what reads the stream, and through the head to what writes to it."""
    axes, paths = draft.wiring.axes, draft.wiring.paths

    def stream_axis(module: str) -> int | None:
        return next((i for i, axis in enumerate(axes[draft.weight(module)]) if axis and axis[0].units == STREAM), None)

    for module in (module for table in ("entries", "positions", "heads") for module in parts.outside[table]):
        if (axis := stream_axis(module)) is not None:
            draft.lead(module, axis, None)
        if axis == 0:
            anchor_kernel(draft, module)
    entries = list(parts.outside["entries"])
    if not _is_bare(draft, parts) and (len(entries) != 1 or len(set(map(family_of, parts.blocks))) > 1):
        return
    entry = draft.weight(entries[0]) if entries else None
    exits = [name for name in map(draft.weight, parts.outside["heads"]) if name in paths]
    head = next((name for name in exits if draft.shapes[name][0] >= FEWEST_CLASSES), entry)
    for modules, turned in [*((block, is_turned) for block in parts.blocks.values()), (parts.outside["others"], False)]:
        for module, meaning in modules.items():
            if meaning.endswith("< stream"):
                paths[draft.weight(module)] = Path(int(turned), entry)
            elif meaning.startswith("stream <"):
                paths[draft.weight(module)] = Path(int(not turned), head)


def _is_bare(draft: Draft, parts: Parts) -> bool:
    """Blocks alone, whose stream is the model's input."""
    return all(_block_of(name, parts) is not None for name, shape in draft.shapes.items() if len(shape) > 1)


def _why_held(parts: Parts, hints: Hints, n_attentions: int, has_positions: bool) -> str | None:
    architectures = hints.config.get("model.architectures", "null")
    # Hugging Face leaves a tied head out, and names the rest so only in a model that has one.
    is_head_tied = (
        WITH_TIED_HEAD.search(architectures)
        if architectures != "null"
        else hints.is_copy or all(re.match(r"(transformer\.h|model\.layers)\.", block) for block in parts.blocks)
    )
    reasons = {
        "the model has more than one": len(set(map(family_of, parts.blocks))) > 1 or n_attentions > len(parts.blocks),
        "no embedding was recognised": len(parts.outside["entries"]) != 1,
        "positions may be added to it by a formula": not has_positions,
        "it is the output of a model with no head": not (parts.outside["heads"] or is_head_tied),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def _add_unplaced(draft: Draft, parts: Parts, heads: list[str]) -> None:
    for name in draft.unplaced():
        block = _block_of(name, parts)
        near = [] if block is None else [f"{block}hidden", *(each for each in heads if each.startswith(block))]
        draft.leave_unplaced(name, [STREAM, "pooled", *near])

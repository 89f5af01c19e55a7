"""Triton kernels, in float64 throughout: a scan waits for PCIe, not for arithmetic.

One launch covers every span, pair or Adam state of a batch. Program (i, lane) takes every
`lanes`-th block of item i and owns row (lane, i) of the totals, so no sum depends on scheduling.
Only the sketches are added atomically.
"""

import triton
import triton.language as tl

from ckptdiff.kernels import batch, sketch, totals

BLOCK = tl.constexpr(sketch.WIDTH)
F32, F64, BF16, F16, BYTE = map(tl.constexpr, (batch.F32, batch.F64, batch.BF16, batch.F16, batch.BYTE))
SPAN_ROW = tl.constexpr(len(totals.SPAN_COLUMNS))
PAIR_ROW = tl.constexpr(len(totals.PAIR_COLUMNS))
ADAM_ROW = tl.constexpr(len(totals.ADAM_COLUMNS))
GOLDEN, MIX_1, MIX_2 = map(tl.constexpr, (sketch.GOLDEN, sketch.MIX_1, sketch.MIX_2))
WINDOWS, WINDOW_SHIFT, FLIP_SHIFT = map(tl.constexpr, (sketch.WINDOWS, sketch.WINDOW_SHIFT, sketch.FLIP_SHIFT))

# Compiling again for each value of a position would cost more than any batch takes.
kernel = triton.jit(do_not_specialize=["start", "done", "chunk"])


@triton.jit
def load_block(
    data: tl.tensor, span: tl.tensor, byte_values: tl.tensor, index: tl.tensor, inside: tl.tensor
) -> tl.tensor:
    source = data + tl.multiple_of(tl.load(span), 64)
    encoding = tl.load(span + 1)
    if encoding == F32:
        x = tl.load(source.to(tl.pointer_type(tl.float32)) + index, inside, 0.0).to(tl.float64)
    elif encoding == F64:
        x = tl.load(source.to(tl.pointer_type(tl.float64)) + index, inside, 0.0)
    elif encoding == BF16:
        bits = tl.load(source.to(tl.pointer_type(tl.uint16)) + index, inside, 0).to(tl.uint32) << 16
        x = bits.to(tl.float32, bitcast=True).to(tl.float64)
    elif encoding == F16:
        x = tl.load(source.to(tl.pointer_type(tl.float16)) + index, inside, 0.0).to(tl.float64)
    else:
        codes = tl.load(source + index, inside, 0).to(tl.int64)
        x = tl.load(byte_values + (encoding - BYTE) * 256 + codes, inside, 0.0).to(tl.float64)
    return x


@triton.jit
def own_row(rows: tl.tensor, columns: tl.constexpr) -> tl.tensor:
    return rows + (tl.program_id(1).to(tl.int64) * tl.num_programs(0) + tl.program_id(0)) * columns


@triton.jit
def add_sketch(
    x: tl.tensor, inside: tl.tensor, key: tl.tensor, block: tl.tensor, signs: tl.tensor, sums: tl.tensor
) -> None:
    h = key.to(tl.uint64) + block.to(tl.uint64) * tl.full((), GOLDEN, tl.uint64)
    h = (h ^ (h >> 30)) * tl.full((), MIX_1, tl.uint64)
    h = (h ^ (h >> 27)) * tl.full((), MIX_2, tl.uint64)
    bits = (h ^ (h >> 31)).to(tl.int64)
    index = tl.arange(0, BLOCK)
    sign = tl.load(signs + ((bits >> WINDOW_SHIFT) & (WINDOWS - 1)) + index).to(tl.int64)
    sign *= 1 - 2 * ((bits >> FLIP_SHIFT) & 1)
    tl.atomic_add(sums + ((index + bits) & (BLOCK - 1)), x * sign.to(tl.float64), inside, sem="relaxed")


@kernel
def measure_spans(
    data: tl.tensor,
    spans: tl.tensor,
    lengths: tl.tensor,
    byte_values: tl.tensor,
    rows: tl.tensor,
    signs: tl.tensor,
    sketches: tl.tensor,
    start: tl.int64,
    done: tl.int64,
    chunk: tl.int64,
) -> None:
    span, out = spans + 4 * tl.program_id(0), own_row(rows, SPAN_ROW)
    count = tl.minimum(tl.load(lengths + tl.program_id(0)) - done, chunk)
    numel, plain, centred = tl.load(out), tl.load(out + 1), tl.load(out + 2)
    l1, sq, low, high = tl.load(out + 3), tl.load(out + 4), tl.load(out + 5), tl.load(out + 6)
    zeros, nonfinite = tl.load(out + 7), tl.load(out + 8)
    first = tl.program_id(1).to(tl.int64) * BLOCK
    while first < count:
        index = first + tl.arange(0, BLOCK)
        inside = index < count
        x = load_block(data, span, byte_values, index, inside)
        n, block_sum = tl.minimum(count - first, BLOCK).to(tl.float64), tl.sum(x)
        gaps = tl.where(inside, x - block_sum / n, 0.0)
        between = plain / tl.maximum(numel, 1.0) - block_sum / n
        centred += tl.sum(gaps * gaps) + tl.where(numel > 0, between * between * numel * n / (numel + n), 0.0)
        numel, plain = numel + n, plain + block_sum
        l1, sq = l1 + tl.sum(tl.abs(x)), sq + tl.sum(x * x)
        low = tl.minimum(low, tl.min(tl.where(inside, x, float("inf"))))
        high = tl.maximum(high, tl.max(tl.where(inside, x, -float("inf"))))
        zeros += tl.sum((inside & (x == 0)).to(tl.int32)).to(tl.float64)
        block_nonfinite = tl.sum((x - x != 0).to(tl.int32))
        nonfinite += block_nonfinite.to(tl.float64)
        if (tl.load(span + 2) >= 0) & (block_nonfinite == 0):
            block = (first + start + done) // BLOCK
            add_sketch(x, inside, tl.load(span + 3), block, signs, sketches + tl.load(span + 2) * BLOCK)
        first += tl.num_programs(1) * BLOCK
    tl.debug_barrier()  # every thread has read the row before one of them writes it
    tl.store(out, numel)
    tl.store(out + 1, plain)
    tl.store(out + 2, centred)
    tl.store(out + 3, l1)
    tl.store(out + 4, sq)
    # The reductions pass over NaN, but l1 does not.
    tl.store(out + 5, tl.where(l1 == l1, low, l1))
    tl.store(out + 6, tl.where(l1 == l1, high, l1))
    tl.store(out + 7, zeros)
    tl.store(out + 8, nonfinite)


@kernel
def measure_pairs(
    data: tl.tensor,
    spans: tl.tensor,
    lengths: tl.tensor,
    byte_values: tl.tensor,
    rows: tl.tensor,
    pairs: tl.tensor,
    done: tl.int64,
    chunk: tl.int64,
) -> None:
    i, j = tl.load(pairs + 2 * tl.program_id(0)), tl.load(pairs + 2 * tl.program_id(0) + 1)
    count, out = tl.minimum(tl.load(lengths + i) - done, chunk), own_row(rows, PAIR_ROW)
    l1, sq, top = tl.load(out), tl.load(out + 1), tl.load(out + 2)
    dot, changed = tl.load(out + 3), tl.load(out + 4)
    first = tl.program_id(1).to(tl.int64) * BLOCK
    while first < count:
        index = first + tl.arange(0, BLOCK)
        a = load_block(data, spans + 4 * i, byte_values, index, index < count)
        b = load_block(data, spans + 4 * j, byte_values, index, index < count)
        gap = tl.abs(a - b)
        l1, sq, dot = l1 + tl.sum(gap), sq + tl.sum(gap * gap), dot + tl.sum(a * b)
        top = tl.maximum(top, tl.max(gap))
        changed += tl.sum(((a != b) & ((a == a) | (b == b))).to(tl.int32)).to(tl.float64)
        first += tl.num_programs(1) * BLOCK
    tl.debug_barrier()
    tl.store(out, l1)
    tl.store(out + 1, sq)
    tl.store(out + 2, tl.where(l1 == l1, top, l1))
    tl.store(out + 3, dot)
    tl.store(out + 4, changed)


@kernel
def measure_adams(
    data: tl.tensor,
    spans: tl.tensor,
    lengths: tl.tensor,
    byte_values: tl.tensor,
    rows: tl.tensor,
    adams: tl.tensor,
    epsilons: tl.tensor,
    done: tl.int64,
    chunk: tl.int64,
) -> None:
    i, j = tl.load(adams + 2 * tl.program_id(0)), tl.load(adams + 2 * tl.program_id(0) + 1)
    count, out = tl.minimum(tl.load(lengths + i) - done, chunk), own_row(rows, ADAM_ROW)
    eps, sq, dominated = tl.load(epsilons + tl.program_id(0)), tl.load(out), tl.load(out + 1)
    first = tl.program_id(1).to(tl.int64) * BLOCK
    while first < count:
        index = first + tl.arange(0, BLOCK)
        m = load_block(data, spans + 4 * i, byte_values, index, index < count)
        v = load_block(data, spans + 4 * j, byte_values, index, index < count)
        rms = tl.sqrt(v)
        update = tl.where(index < count, m / (rms + eps), 0.0)
        sq += tl.sum(update * update)
        dominated += tl.sum(((v > 0) & (rms < eps)).to(tl.int32)).to(tl.float64)
        first += tl.num_programs(1) * BLOCK
    tl.debug_barrier()
    tl.store(out, sq)
    tl.store(out + 1, dominated)

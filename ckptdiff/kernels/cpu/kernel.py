"""The fused CPU kernel: every total of a group, one cache-resident block at a time.

A block is summed in float32 as 16 runs of 16 additions in each of 16 lanes, which keeps the error
near 1e-7, and then added into float64. A block whose squares would overflow or underflow float32
is summed again by the same code in float64 lanes.
"""

import math
from typing import Any

import numpy as np
from numba import float32, float64, int8, int64, njit, uint8, uint16, uint32, uint64

from ckptdiff.kernels import batch, sketch, totals
from ckptdiff.kernels.cpu import arguments as arg
from ckptdiff.kernels.cpu.lanes import (
    add_product,
    at,
    count_between_zero_and,
    count_unequal,
    greatest,
    larger,
    least,
    load,
    magnitude,
    narrow_zeros,
    root,
    single_zero,
    smaller,
    spread,
    store,
    total,
    wide_zeros,
    width,
)

BLOCK = sketch.WIDTH
RUN = 256
SPAN_ROW, PAIR_ROW, ADAM_ROW = map(len, (totals.SPAN_COLUMNS, totals.PAIR_COLUMNS, totals.ADAM_COLUMNS))

# float32 loses at most 1.4e-45 of each term to underflow, which a sum above this cannot feel.
TINY_SQ = 1e-32
HUGE_SQ = 1e37

# No exceptions and no reference counts, so that the machine code needs nothing of numba's runtime.
compiled = njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@compiled
def out_of_range(sq: float, largest: float) -> bool:
    return not sq < HUGE_SQ or (sq < TINY_SQ and largest > 0)


@compiled
def sum_span(zero: Any, x: Any, lo: int, hi: int) -> Any:
    plain = l1 = sq = nonzero = zero
    low, high = spread(zero, np.inf), spread(zero, -np.inf)
    for run in range(lo, hi, RUN):
        run_plain = run_l1 = run_sq = zero
        for i in range(run, min(run + RUN, hi), width(zero)):
            value = load(zero, x, i)
            run_plain, run_l1 = run_plain + value, run_l1 + magnitude(value)
            run_sq = add_product(run_sq, value, value)
            low, high = smaller(low, value), larger(high, value)
            nonzero = count_unequal(nonzero, value, zero)
        plain, l1, sq = plain + run_plain, l1 + run_l1, sq + run_sq
    return total(plain), total(l1), total(sq), least(low), greatest(high), hi - lo - total(nonzero)


@compiled
def sum_around(zero: Any, x: Any, lo: int, hi: int, centre: float) -> Any:
    """The sum and the centred squares, without the cancellation of sq - sum**2 / n."""
    plain = sq = zero
    shift = spread(zero, centre)
    for run in range(lo, hi, RUN):
        run_plain = run_sq = zero
        for i in range(run, min(run + RUN, hi), width(zero)):
            gap = load(zero, x, i) - shift
            run_plain, run_sq = run_plain + gap, add_product(run_sq, gap, gap)
        plain, sq = plain + run_plain, sq + run_sq
    rest = total(plain)
    return greatest(shift) * (hi - lo) + rest, total(sq) - rest * rest / (hi - lo)


@compiled
def add_span(zero: Any, x: Any, lo: int, hi: int, out: Any, may_refuse: bool) -> bool:
    """Add elements into a span's totals, unless they are out of the lanes' range."""
    n = hi - lo
    plain, l1, sq, low, high, zeros = sum_span(zero, x, lo, hi)
    if may_refuse and out_of_range(sq, l1):
        return False
    centred = sq - plain * plain / n
    if low == high and math.isfinite(l1):
        plain, centred = low * n, 0.0
    elif centred < 0.75 * sq:
        plain, centred = sum_around(zero, x, lo, hi, plain / n)
        # Nearly constant: the float32 centre itself may be further off than the values are apart.
        if may_refuse and (centred < TINY_SQ or centred < 1e-11 * sq):
            return False
    if not math.isfinite(l1):
        for i in range(lo, hi):
            out[totals.N_NONFINITE] += not math.isfinite(x[i])
    before = out[totals.NUMEL]
    if before > 0:
        gap = out[totals.SUM] / before - plain / n
        centred += gap * gap * before * n / (before + n)
    out[totals.NUMEL] += n
    out[totals.SUM] += plain
    out[totals.CENTRED_SQ] += centred
    out[totals.L1] += l1
    out[totals.SQ] += sq
    out[totals.N_ZERO] += zeros
    out[totals.MIN] = min(out[totals.MIN], low)
    out[totals.MAX] = max(out[totals.MAX], high)
    if math.isnan(out[totals.L1]):
        out[totals.MIN] = out[totals.MAX] = np.nan
    return True


@compiled
def add_pair(zero: Any, a: Any, b: Any, lo: int, hi: int, out: Any, may_refuse: bool) -> bool:
    l1 = sq = dot = top = changed = zero
    for run in range(lo, hi, RUN):
        run_l1 = run_sq = run_dot = zero
        for i in range(run, min(run + RUN, hi), width(zero)):
            x, y = load(zero, a, i), load(zero, b, i)
            # Subtract first: expanding the square cancels away the distance between near-identical runs.
            gap = magnitude(x - y)
            run_l1, run_sq, run_dot = run_l1 + gap, add_product(run_sq, gap, gap), add_product(run_dot, x, y)
            top, changed = larger(top, gap), count_unequal(changed, x, y)
        l1, sq, dot = l1 + run_l1, sq + run_sq, dot + run_dot
    sum_l1, sum_sq = total(l1), total(sq)
    if may_refuse and out_of_range(sum_sq, sum_l1):
        return False
    out[totals.DIFF_L1] += sum_l1
    out[totals.DIFF_SQ] += sum_sq
    out[totals.DOT] += total(dot)
    out[totals.N_CHANGED] += total(changed)
    out[totals.LINF] = np.nan if math.isnan(out[totals.DIFF_L1]) else max(out[totals.LINF], greatest(top))
    if math.isnan(sum_l1):
        for i in range(lo, hi):
            out[totals.N_CHANGED] -= math.isnan(a[i]) and math.isnan(b[i])
    return True


@compiled
def add_adam(zero: Any, m: Any, v: Any, lo: int, hi: int, eps: float, out: Any, may_refuse: bool) -> bool:
    # sqrt(v) < eps is v < eps**2, which is exact against a bound rounded up to the lanes' type.
    bound = spread(zero, eps * eps)
    if greatest(bound) < eps * eps:
        bound = spread(zero, greatest(bound) * (1 + 2.0**-24 + 2.0**-40))
    epsilon = spread(zero, eps)
    sq = dominated = zero
    for run in range(lo, hi, RUN):
        run_sq = zero
        for i in range(run, min(run + RUN, hi), width(zero)):
            second = load(zero, v, i)
            update = load(zero, m, i) / (root(second) + epsilon)
            run_sq = add_product(run_sq, update, update)
            dominated = count_between_zero_and(dominated, second, bound)
        sq = sq + run_sq
    if may_refuse and (out_of_range(total(sq), 1.0) or out_of_range(eps * eps, 1.0)):
        return False
    out[totals.UPDATE_SQ] += total(sq)
    out[totals.N_EPS] += total(dominated)
    return True


@compiled
def add_signed(zero: Any, x: Any, signs: Any, lo: int, hi: int, sums: Any, shift: int, flip: float) -> int:
    sign, i = spread(zero, flip), lo
    while i + width(zero) <= hi:
        signed = load(zero, signs, i) * sign
        store(sums, i + shift, add_product(load(zero, sums, i + shift), load(zero, x, i), signed))
        i += width(zero)
    return i


@compiled
def add_sketch(x: Any, n: int, key: int, block: int, table: int, sums: Any) -> None:
    h = uint64(key) + uint64(block) * uint64(sketch.GOLDEN)
    h = (h ^ (h >> uint64(30))) * uint64(sketch.MIX_1)
    h = (h ^ (h >> uint64(27))) * uint64(sketch.MIX_2)
    bits = int64(h ^ (h >> uint64(31)))
    rotation = bits & (BLOCK - 1)
    signs = at(table + ((bits >> sketch.WINDOW_SHIFT) & (sketch.WINDOWS - 1)), int8)
    flip = 1.0 - 2.0 * ((bits >> sketch.FLIP_SHIFT) & 1)
    wrap = min(n, BLOCK - rotation)
    # Up to a whole cache line of the sums first: a store that straddles two lines costs double.
    i = add_signed(single_zero(), x, signs, 0, min(wrap, -rotation & 7), sums, rotation, flip)
    i = add_signed(wide_zeros(), x, signs, i, wrap, sums, rotation, flip)
    add_signed(single_zero(), x, signs, i, wrap, sums, rotation, flip)
    i = add_signed(wide_zeros(), x, signs, wrap, n, sums, rotation - BLOCK, flip)
    add_signed(single_zero(), x, signs, i, n, sums, rotation - BLOCK, flip)


@compiled
def widen(source: int, first: int, n: int, encoding: int, byte_values: int, target: int) -> int:
    """The address of a block as float32 or float64: where it lies, or `target` once converted."""
    if encoding == batch.F32:
        return source + 4 * first
    if encoding == batch.F64:
        return source + 8 * first
    halves, words, floats = at(source + 2 * first, uint16), at(target, uint32), at(target, float32)
    if encoding == batch.BF16:
        for i in range(n):
            words[i] = uint32(halves[i]) << uint32(16)
    elif encoding == batch.F16:
        for i in range(n):
            sign, rest = uint32(uint32(halves[i] & 0x8000) << 16), uint32(halves[i] & 0x7FFF)
            bits = uint32((rest << 13) + (0x70000000 if rest >= 0x7C00 else 0x38000000))
            floats[i] = float32(np.int32(rest)) * float32(2.0**-24)  # right for a subnormal
            words[i] = sign | (words[i] if rest < 0x0400 else bits)
    else:
        codes, values = at(source + first, uint8), at(byte_values + 1024 * (encoding - batch.BYTE), float32)
        for i in range(n):
            floats[i] = values[codes[i]]
    return target


@compiled
def add_block(args: Any, dtype: Any, fast: bool, group: Any, firsts: Any, first: int, n: int) -> None:
    """One block of every span in a group, and of the pairs and Adam states among them."""
    # For each span: the address of its block, and whether float32 lanes can take it.
    blocks, base, body = at(args[arg.BLOCKS], int64), firsts[0], n & ~15
    for s in range(base, group[batch.SPAN_END]):
        span, slot = at(args[arg.SPANS] + 32 * s, int64), 2 * (s - base)
        source, target = args[arg.DATA] + span[batch.OFFSET], args[arg.WIDENED] + 4 * BLOCK * (s - base)
        blocks[slot] = widen(source, first, n, span[batch.ENCODING], args[arg.BYTE_VALUES], target)
        x, out = at(blocks[slot], dtype), at(args[arg.SPAN_TOTALS] + 8 * SPAN_ROW * s, float64)
        blocks[slot + 1] = fast and body > 0 and add_span(narrow_zeros(), x, 0, body, out, True)
        if body and not blocks[slot + 1]:
            add_span(wide_zeros(), x, 0, body, out, False)
        if body < n:
            add_span(single_zero(), x, body, n, out, False)
        if span[batch.SKETCH_ROW] >= 0:
            sums = at(args[arg.SKETCHES] + 8 * BLOCK * span[batch.SKETCH_ROW], float64)
            block = (args[arg.START] + args[arg.DONE] + first) // BLOCK
            add_sketch(x, n, span[batch.SKETCH_KEY], block, args[arg.SIGNS], sums)

    pairs = at(args[arg.PAIRS], int64)
    for p in range(firsts[1], group[batch.PAIR_END]):
        i, j = 2 * (pairs[2 * p] - base), 2 * (pairs[2 * p + 1] - base)
        a, b = at(blocks[i], dtype), at(blocks[j], dtype)
        out = at(args[arg.PAIR_TOTALS] + 8 * PAIR_ROW * p, float64)
        if not (fast and blocks[i + 1] and blocks[j + 1] and add_pair(narrow_zeros(), a, b, 0, body, out, True)):
            add_pair(wide_zeros(), a, b, 0, body, out, False)
        if body < n:
            add_pair(single_zero(), a, b, body, n, out, False)

    adams, epsilons = at(args[arg.ADAMS], int64), at(args[arg.EPSILONS], float64)
    for k in range(firsts[2], group[batch.ADAM_END]):
        m = at(blocks[2 * (adams[2 * k] - base)], dtype)
        v = at(blocks[2 * (adams[2 * k + 1] - base)], dtype)
        out = at(args[arg.ADAM_TOTALS] + 8 * ADAM_ROW * k, float64)
        if not (fast and add_adam(narrow_zeros(), m, v, 0, body, epsilons[k], out, True)):
            add_adam(wide_zeros(), m, v, 0, body, epsilons[k], out, False)
        if body < n:
            add_adam(single_zero(), m, v, body, n, epsilons[k], out, False)


def add_chunk(args: Any) -> None:
    """The entry point: add the chunk in the buffer to the totals of every group."""
    firsts = (0, 0, 0)
    for g in range(args[arg.N_GROUPS]):
        group = at(args[arg.GROUPS] + 32 * g, int64)
        count = min(args[arg.CHUNK], group[batch.LENGTH] - args[arg.DONE])
        wide = at(args[arg.SPANS] + 32 * firsts[0], int64)[batch.ENCODING] == batch.F64
        for first in range(0, count, BLOCK):
            if wide:
                add_block(args, float64, False, group, firsts, first, min(BLOCK, count - first))
            else:
                add_block(args, float32, True, group, firsts, first, min(BLOCK, count - first))
        firsts = (group[batch.SPAN_END], group[batch.PAIR_END], group[batch.ADAM_END])

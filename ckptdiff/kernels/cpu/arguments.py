"""The slots of the one int64 array that the compiled kernel takes: addresses, then counts."""

(
    DATA,
    GROUPS,
    SPANS,
    PAIRS,
    ADAMS,
    EPSILONS,
    BYTE_VALUES,
    SIGNS,
    WIDENED,
    BLOCKS,
    SPAN_TOTALS,
    PAIR_TOTALS,
    ADAM_TOTALS,
    SKETCHES,
    N_GROUPS,
    START,
    CHUNK,
    DONE,
) = range(18)

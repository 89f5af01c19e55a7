"""The slots of the one int64 array that the compiled kernel takes.

From SOURCES on they are 0, unless the kernel is to read the files itself.
"""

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
    NORMS,
    LANES,
    SPAN_TOTALS,
    PAIR_TOTALS,
    ADAM_TOTALS,
    SKETCHES,
    N_GROUPS,
    START,
    CHUNK,
    DONE,
    SOURCES,
    HASHES,
    STOP,
    PREAD,
    XXH3,
    COMPLETE,
) = range(26)

# LANES is scratch: 128 float32 for each of this many pairs, then 128 float64.
PAIRS_AT_ONCE = 16
LANES_BYTES = 512 * PAIRS_AT_ONCE + 1024

"""Fewer points for a plot, without losing the first, the last or a spike."""

import math
from collections.abc import Sequence


def thinned(values: Sequence[float | None], most: int) -> list[int]:
    """The indices to keep: the ends, and each stretch's lowest, highest and first value that is not finite."""
    if len(values) <= most:
        return list(range(len(values)))
    kept, stretches = {0, len(values) - 1}, max(1, (most - 2) // 2)
    for stretch in range(stretches):
        indices = range(stretch * len(values) // stretches, (stretch + 1) * len(values) // stretches)
        known = {i: value for i in indices if (value := values[i]) is not None}
        finite = [i for i in known if math.isfinite(known[i])]
        kept.update([i for i in known if not math.isfinite(known[i])][:1])
        kept.update(extreme(finite, key=known.__getitem__) for extreme in (min, max) if finite)
    return sorted(kept)

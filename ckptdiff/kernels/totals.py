"""Sums, extremes and counts in float64, which merge across chunks, lanes and shards."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ckptdiff.kernels.sketch import WIDTH

SPAN_COLUMNS = ("numel", "sum", "centred_sq", "l1", "sq", "min", "max", "n_zero", "n_nonfinite")
PAIR_COLUMNS = ("l1", "sq", "linf", "dot", "n_changed")
ADAM_COLUMNS = ("update_sq", "n_eps")

NUMEL, SUM, CENTRED_SQ, L1, SQ, MIN, MAX, N_ZERO, N_NONFINITE = range(len(SPAN_COLUMNS))
DIFF_L1, DIFF_SQ, LINF, DOT, N_CHANGED = range(len(PAIR_COLUMNS))
UPDATE_SQ, N_EPS = range(len(ADAM_COLUMNS))

Rows = slice | NDArray[np.int64]
EVERY = slice(None)


@dataclass(frozen=True, slots=True)
class Totals:
    spans: NDArray[np.float64]
    pairs: NDArray[np.float64]
    adams: NDArray[np.float64]
    sketches: NDArray[np.float64]

    @classmethod
    def empty(cls, spans: int, pairs: int, adams: int, sketches: int) -> "Totals":
        of_spans = np.zeros((spans, len(SPAN_COLUMNS)))
        of_spans[:, MIN], of_spans[:, MAX] = np.inf, -np.inf
        return cls(
            of_spans,
            np.zeros((pairs, len(PAIR_COLUMNS))),
            np.zeros((adams, len(ADAM_COLUMNS))),
            np.zeros((sketches, WIDTH)),
        )

    def merge(
        self,
        part: "Totals",
        spans: Rows = EVERY,
        pairs: Rows = EVERY,
        adams: Rows = EVERY,
        sketches: Rows = EVERY,
    ) -> None:
        """Add the totals of other elements into the given rows."""
        with np.errstate(all="ignore"):
            self.spans[spans] = _merge_spans(self.spans[spans], part.spans)
            merged = self.pairs[pairs] + part.pairs
            merged[:, LINF] = np.maximum(self.pairs[pairs, LINF], part.pairs[:, LINF])
            self.pairs[pairs] = merged
            self.adams[adams] += part.adams
            # Row by row: indexing with an array would copy 32 kB three times for each.
            for row, sums in zip(np.arange(len(self.sketches))[sketches], part.sketches, strict=True):
                self.sketches[row] += sums


def _merge_spans(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
    merged = a + b
    merged[:, MIN] = np.minimum(a[:, MIN], b[:, MIN])
    merged[:, MAX] = np.maximum(a[:, MAX], b[:, MAX])
    # Chan's rule: each side is centred on its own mean, so the gap between the means is owed.
    gap = a[:, SUM] / a[:, NUMEL] - b[:, SUM] / b[:, NUMEL]
    weight = a[:, NUMEL] * b[:, NUMEL] / merged[:, NUMEL]
    merged[:, CENTRED_SQ] += np.where(weight > 0, gap * gap * weight, 0.0)
    return merged

"""Which tensors share lines. A few lines of each are looked for among all the lines of the other model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import xxhash

from ckptdiff.pairwise.content.fingerprints import Prints, beyond_chance, nearest, prints_of
from ckptdiff.pairwise.content.models import ContentModel
from ckptdiff.pairwise.content.tensor_sheets import TensorSheet

PROBES = 4  # of each sheet
ROUNDS = 3
BATCH = 1 << 15  # lines
FALSE_RATE = 0.1  # for each probe. A false link costs only time


@dataclass(frozen=True, slots=True)
class Sheets:
    """Those of one width, in one model."""

    model: ContentModel
    sheets: Sequence[TensorSheet]

    def batches(self, size: int) -> Iterator[tuple[Prints, list[int], list[int]]]:
        """Fingerprints of all lines, with the sheet that each block of them is of, and its length."""
        blocks, owners, held = [], [], 0
        with self.model.reading() as reader:
            for owner, sheet in enumerate(self.sheets):
                for block in sheet.samples(reader):
                    blocks.append(block)
                    owners.append(owner)
                    if (held := held + len(block)) >= size:
                        yield prints_of(np.concatenate(blocks)), owners, [len(block) for block in blocks]
                        blocks, owners, held = [], [], 0
            if blocks:
                yield prints_of(np.concatenate(blocks)), owners, [len(block) for block in blocks]


def links(a: Sheets, b: Sheets) -> dict[int, list[int]]:
    """For sheets of B, those of A. A's probes find the parts of a fused tensor, and B's the whole of a split one."""
    found: dict[int, set[int]] = defaultdict(set)
    with ThreadPoolExecutor(a.model.threads) as pool:
        forth, back = pool.map(_hits, (a, b), (b, a))
    for of_a, of_b in {*forth, *((of_a, of_b) for of_b, of_a in back)}:
        found[of_b].add(of_a)
    return {of_b: sorted(of_a) for of_b, of_a in sorted(found.items())}


def _hits(probing: Sheets, searched: Sheets) -> Iterator[tuple[int, int]]:
    probes = _probes(probing)
    least = beyond_chance(probes.shape[1], sum(sheet.n_lines for sheet in searched.sheets), FALSE_RATE)
    hits = []
    # Each search sorts all the probes, so a smaller batch would make the time grow with the square.
    for prints, owners, lengths in searched.batches(max(BATCH, len(probes))):
        found = nearest(prints, probes, ROUNDS)
        is_hit = found.score > least
        hits.append((found.index[is_hit], np.repeat(owners, lengths)[is_hit], 1 - found.score[is_hit]))
    probe, owner, distance = map(np.concatenate, zip(*hits, strict=True))
    # Many rows of an embedding are much alike. Keep those that come near a probe's best.
    best = np.ones(len(probes), np.float32)
    np.minimum.at(best, probe, distance)
    is_kept = distance <= 2 * best[probe] + 1e-5
    return zip((probe[is_kept] // PROBES).tolist(), owner[is_kept].tolist(), strict=True)


def _probes(of: Sheets) -> Prints:
    """One line from each quarter. Where in it goes by the name, so that equal tensors have probes of their own."""
    probes = []
    with of.model.reading() as reader:
        for sheet in of.sheets:
            shift = xxhash.xxh3_64_intdigest(sheet.name.encode()) % sheet.n_lines
            probes.append(sheet.sample(reader, (np.arange(PROBES) * sheet.n_lines + shift) // PROBES))
    return prints_of(np.concatenate(probes))

"""Each matrix's highest correlation with its like in an earlier layer, which `other` names."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ckptdiff.formats.checkpoint import Checkpoint
from ckptdiff.formats.files import Reader
from ckptdiff.measure.surveys import SAMPLE, Surveyed
from ckptdiff.sorting import natural

ONCE_IN_A_RUN = True

NUMBER = re.compile(r"\d+")
MOST_ALIKE = 256
FEWEST_ELEMENTS = 32


def rows(reader: Reader, checkpoint: Checkpoint) -> Iterator[Surveyed]:
    families: dict[object, list[str]] = defaultdict(list)
    for name, tensor in checkpoint.weights.items():
        is_matrix = tensor.numel >= FEWEST_ELEMENTS and tensor.numel > max(tensor.shape)
        if is_matrix and name not in checkpoint.buffers:
            families[NUMBER.sub("*", name), tensor.shape].append(name)
    for family in families.values():
        if len(names := sorted(family[:MOST_ALIKE], key=natural)) < 2:
            continue
        count = min(SAMPLE, checkpoint.weights[names[0]].numel)
        samples = [checkpoint.weights[name].values(reader, 0, count) for name in names]
        correlations = np.nan_to_num(np.corrcoef(np.array(samples, np.float64)))  # a constant is like nothing
        for index in range(1, len(names)):
            nearest = int(correlations[index, :index].argmax())
            yield Surveyed(names[index], names[nearest], count, float(correlations[index, nearest]))

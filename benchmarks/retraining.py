"""Really train small models, overwrite one file, and count how often a scan takes it for another training."""

import json
import logging
import shutil
import sys
from collections import defaultdict
from itertools import pairwise, product
from pathlib import Path

import torch
from torch import nn

import ckptdiff

SAVES = (0, 20, 200, 2000)
OPTIMIZERS = (
    lambda parameters: torch.optim.AdamW(parameters, lr=1e-3, weight_decay=0.01),
    lambda parameters: torch.optim.AdamW(parameters, lr=1e-2, weight_decay=0.1),
    lambda parameters: torch.optim.SGD(parameters, lr=0.1, momentum=0.9, weight_decay=5e-4),
    lambda parameters: torch.optim.SGD(parameters, lr=0.1, momentum=0.9, weight_decay=5e-3),
)
State = dict[str, torch.Tensor]


def trained(kind: int, width: int, optimizer_index: int, seed: int) -> dict[int, State]:
    """An MLP or a convolutional net, taught by a fixed random teacher."""
    teacher = torch.randn(32, 10, generator=torch.Generator().manual_seed(0))
    torch.manual_seed(seed)
    if kind:
        first = [nn.Unflatten(1, (4, 8)), nn.Conv1d(4, width, 8), nn.BatchNorm1d(width), nn.Flatten()]
    else:
        first = [nn.Linear(32, width), nn.LayerNorm(width)]
    model = nn.Sequential(*first, nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10))
    optimizer, states = OPTIMIZERS[optimizer_index](model.parameters()), {}
    for step in range(max(SAVES) + 1):
        if step in SAVES:
            states[step] = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        x = torch.randn(32, 32)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), (x @ teacher).argmax(1)).backward()
        optimizer.step()
    return states


def is_superseded(folder: Path, before: State, after: State) -> bool:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "runs/a").mkdir(parents=True)
    for step, state in enumerate((before, after)):
        torch.save({"model": state, "step": step}, folder / "runs/a/ckpt.pt")
        ckptdiff.scan(folder / "runs", folder / "store", device="cpu")
    return not ckptdiff.open_store(folder / "store").sql("from superseded").is_empty()


def main(folder: Path) -> None:
    logging.disable()
    torch.set_num_threads(1)
    verdicts = defaultdict(list)
    for case in product((0, 1), (16, 64, 256), range(len(OPTIMIZERS))):
        first, second = (trained(*case, seed) for seed in (1, 2))
        for run, (a, b) in product((first, second), pairwise(SAVES)):
            verdicts[f"the same run, {b - a:,} steps on"].append(is_superseded(folder, run[a], run[b]))
        for step in SAVES:
            verdicts["another seed"].append(is_superseded(folder, first[max(SAVES)], second[step]))
    shutil.rmtree(folder)
    print(json.dumps({what: (sum(found), len(found)) for what, found in verdicts.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

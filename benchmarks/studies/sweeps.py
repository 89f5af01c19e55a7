"""Sweeps of many seeds, and what the tests across seeds say of them: `python -m benchmarks.studies.sweeps FOLDER N`."""

import json
import logging
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path

import torch
from torch import nn
from torch.func import functional_call, stack_module_state, vmap

import ckptdiff
from ckptdiff.answers.seeds.metrics import OF_WEIGHTS
from ckptdiff.answers.seeds.remarks import association_sentences, oddest_sentences
from ckptdiff.answers.seeds.samples import samples_of
from ckptdiff.derive.session import Session, session
from ckptdiff.pipeline.labels import relabel

N_SEEDS, N_BLOCKS, WIDTH, STEPS = 30, 25, 12, 60
# Each setting has the same seeds, and its own noise on the inputs. So `again` differs from `base` by chance alone.
RATES = {"base": 2e-3, "again": 2e-3, "faster": 2.5e-3}
# The whole model's q is its p where there are two cohorts, as in the studies that these trials stand for.
TRIALS = """
select
    if(starts_with(cohort_b, 'faster'), 'faster', 'same') as truth, any_value(test) as test,
    bool_or(p <= 0.05) filter (scope = 'model' and metric = 'drift') as whole,
    bool_or(p <= 0.05) filter (metric = 'val_loss') as logged,
    bool_or(q <= 0.05) filter (scope = 'group') as groups,
    bool_or(q <= 0.05) filter (scope = 'tensor') as tensors
from cohort_tests
where metric in ('drift', 'val_loss') and step = $step
    and starts_with(cohort_a, 'base') <> starts_with(cohort_b, 'base')
group by cohort_a, cohort_b"""


class Residual(nn.Module):
    def __init__(self, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.Tanh()) for _ in range(N_BLOCKS)
        )
        self.head = nn.Linear(WIDTH, 3)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for block in self.blocks:
            x = x + block(x) / 5
        return self.head(x)


def write_setting(root: Path, setting: str, seeds: range) -> None:
    """All its seeds are trained at once, stacked. Adam treats each element by itself."""
    task = torch.Generator().manual_seed(0)
    x = torch.randn(4096, WIDTH, generator=task)
    y = (x @ torch.randn(WIDTH, 3, generator=task)).sin()
    models = [Residual(seed) for seed in seeds]
    weights, _ = stack_module_state(models)
    optimizer = torch.optim.Adam(weights.values(), RATES[setting])
    orders = torch.stack([torch.randint(3072, (STEPS, 32), generator=torch.manual_seed(seed)) for seed in seeds], 1)
    noise = torch.Generator().manual_seed(10**6 * list(RATES).index(setting) + seeds[0])

    def loss_of(of_one: dict[str, torch.Tensor], inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return (functional_call(models[0], of_one, inputs) - targets).square().mean()

    def save(step: int) -> None:
        with torch.no_grad():
            losses = vmap(loss_of, (0, None, None))(weights, x[3072:], y[3072:]).tolist()
        for index, seed in enumerate(seeds):
            saved = {"model": {name: w[index].detach().clone() for name, w in weights.items()}}
            (folder := root / f"{setting}_seed{seed}").mkdir(parents=True, exist_ok=True)
            torch.save(
                saved | {"step": step, "val_loss": losses[index], "unrelated": random[index]}, folder / f"{step}.pt"
            )

    random = torch.randn(len(seeds), generator=noise).tolist()
    save(0)
    for rows in orders:
        optimizer.zero_grad()
        vmap(loss_of)(weights, x[rows] + 0.1 * torch.randn(x[rows].shape, generator=noise), y[rows]).sum().backward()
        optimizer.step()
    save(STEPS)


def trials(folder: Path, index: int) -> list[dict[str, object]]:
    logging.disable()
    torch.set_num_threads(1)
    folder, seeds = folder / str(index), range(N_SEEDS * index, N_SEEDS * (index + 1))
    for setting in RATES:
        write_setting(folder / "runs", setting, seeds)
    ckptdiff.scan(folder / "runs", folder / "store", pairs="none", device="cpu", threads=1)
    found: list[dict[str, object]] = []
    for n in (3, 5):
        rows = (f"{setting}_seed{seed},{setting} {seed // n}\n" for setting in RATES for seed in seeds)
        (folder / "labels.csv").write_text("run,cohort\n" + "".join(rows))
        relabel(folder / "store", None, folder / "labels.csv")
        with session(folder / "store") as opened:
            found += (row | {"n": n} for row in (*opened.rows(TRIALS, {"step": STEPS}), *_remarks(opened)))
    shutil.rmtree(folder)
    return found


def _remarks(opened: Session) -> Iterator[dict[str, object]]:
    """Of tables with the three settings. No seed is odd, and the metric is a random number."""
    samples = {metric: samples_of(opened, metric, STEPS) for metric in ("unrelated", "val_loss", *OF_WEIGHTS[:2])}
    for group in {cohort.split()[1] for cohort in samples["unrelated"]}:
        cohorts = [f"{setting} {group}" for setting in RATES]
        oddest = oddest_sentences(opened, {c: [each[c] for each in list(samples.values())[1:]] for c in cohorts})
        linked = association_sentences(opened, {cohort: samples["unrelated"][cohort] for cohort in cohorts})
        yield {
            "odd": any("more than chance" in sentence for sentence in oddest),
            "linked": any("no cause" in sentence for sentence in linked),
        }


if __name__ == "__main__":
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for of_sweep in pool.map(trials, repeat(Path(sys.argv[1])), range(int(sys.argv[2]))):
            print(*map(json.dumps, of_sweep), sep="\n", flush=True)

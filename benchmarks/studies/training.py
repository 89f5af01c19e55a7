"""One run of a recipe. A fault is a function that the run calls at one kind of moment."""

import copy
import json
import math
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any, Literal

import torch
from torch import nn, optim
from torch.optim import lr_scheduler

from benchmarks.studies.models import Model, batch
from benchmarks.studies.recipes import Recipe

# Before the first update, once in mid-run, before each update, before each save, and after the last.
Moment = Literal["start", "resume", "update", "save", "end"]
Hooks = dict[Moment, Callable[["Training"], object]]
MICRO_BATCHES = 4


class Training:
    def __init__(self, recipe: Recipe, seed: int, folder: Path) -> None:
        self.recipe, self.folder, self.random = recipe, folder, Random(seed)
        torch.manual_seed(seed)
        self.model = Model(recipe.architecture, recipe.width, recipe.is_tied)
        self.data = torch.Generator().manual_seed(seed)
        self.average = copy.deepcopy(self.model.state_dict()) if recipe.average_decay else None
        self.config = {"seed": seed, "weight_decay": recipe.decay, "tie_word_embeddings": recipe.is_tied}
        self.step, self.loss = 0, None
        self.saved: dict[str, Any] = {}
        # The save after which a fault in mid-run begins.
        self.turn = self.random.choice(recipe.saves[(len(recipe.saves) - 1) // 2 : -1])
        self.build_optimizer()

    def build_optimizer(self) -> None:
        recipe = self.recipe
        named = [(name, p) for name, p in self.model.named_parameters() if p.requires_grad]
        groups = [
            {"params": [pair if recipe.has_names else pair[1] for pair in named if (pair[1].ndim > 1) == is_matrix]}
            | {"weight_decay": recipe.decay * is_matrix}
            for is_matrix in (True, False)
        ]
        self.optimizer = {
            "adamw": lambda: optim.AdamW(groups, recipe.rate, (0.9, recipe.beta2)),
            "adam": lambda: optim.Adam(groups, recipe.rate, (0.9, recipe.beta2)),
            "momentum": lambda: optim.SGD(groups, recipe.rate, momentum=0.9),
            "sgd": lambda: optim.SGD(groups, recipe.rate),
            "rmsprop": lambda: optim.RMSprop(groups, recipe.rate),
            "adafactor": lambda: optim.Adafactor(groups, recipe.rate),
        }[recipe.optimizer]()
        self.scheduler = scheduler_of(recipe, self.optimizer)

    def run(self, hooks: Hooks) -> None:
        def call(moment: Moment) -> None:
            hooks.get(moment, lambda _: None)(self)

        self.folder.mkdir(parents=True)
        call("start")
        for step in range(self.recipe.steps + 1):
            self.step = step
            if self.step:
                self._backward()
                rates = [group["lr"] for group in self.optimizer.param_groups]
                call("update")
                self._update(rates)
            if self.step in self.recipe.saves:
                self.saved = self._state()
                call("save")
                torch.save(self.saved, self.path(self.step))
            if self.step == self.turn:
                if self.recipe.habit == "a resume":
                    self._resume()
                call("resume")
        call("end")

    def path(self, step: int) -> Path:
        return self.folder / f"step{self._label(step)}.pt"

    def _label(self, step: int) -> int:
        return step * (MICRO_BATCHES if self.recipe.habit == "micro-batch steps" else 1)

    def _backward(self) -> None:
        habit, share = self.recipe.habit, self.step / self.recipe.steps
        tokens, classes = batch(64 if habit == "a larger batch" and share > 0.5 else 16, self.data)
        self.model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=self.recipe.precision == "autocast"):
            loss = nn.functional.cross_entropy(self.model(tokens).float(), classes)
        loss.backward()
        self.loss = loss.item()
        if habit == "clipping":
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        if habit == "unfreezing":
            for module in (self.model.wte, self.model.layers[0])[int(3 * share) :]:
                module.zero_grad()
        if habit == "skipped updates" and (self.step <= 5 or self.step % 50 == 1):  # as a loss scaler does
            self.model.zero_grad()

    @torch.no_grad()
    def _update(self, rates: list[float]) -> None:
        """`rates` are the schedule's, which is all that a checkpoint or a log shows."""
        recipe = self.recipe
        self.optimizer.step()
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self.scheduler.step()
        if recipe.habit == "pruning" and self.step > recipe.steps // 2:
            for matrix in (p for p in self.model.layers.parameters() if p.ndim > 1 and p.requires_grad):
                matrix[matrix.abs() <= matrix.abs().flatten().kthvalue(matrix.numel() // 3).values] = 0
        for name, live in self.model.state_dict().items() if self.average else ():
            kept = self.average[name]
            kept.copy_(kept.lerp(live.to(kept), 1 - recipe.average_decay) if kept.is_floating_point() else live)
        if recipe.has_log and self.step % 5 == 0:
            with (self.folder / "log.jsonl").open("a") as log:
                print(json.dumps({"step": self._label(self.step), "loss": self.loss, "lr": rates[0]}), file=log)

    def _state(self) -> dict[str, Any]:
        recipe = self.recipe
        dtype = {"bfloat16 saves": torch.bfloat16, "float16 saves": torch.float16}.get(recipe.precision)
        weights = {name: t.to(dtype) if t.is_floating_point() else t for name, t in self.model.state_dict().items()}
        state = {"model": weights, "step": self._label(self.step), "loss": self.loss}
        if self.average:
            state["ema"] = self.average
        if recipe.keeps != "weights":
            state["optimizer"] = self.optimizer.state_dict()
        if recipe.keeps == "everything":
            state |= {"scheduler": self.scheduler.state_dict(), "config": self.config}
        return copy.deepcopy(state)

    def _resume(self) -> None:
        """From the weights as they were saved, and with the data in another order."""
        states = copy.deepcopy((self.optimizer.state_dict(), self.scheduler.state_dict()))
        self.model.load_state_dict(self._state()["model"])
        self.build_optimizer()
        self.optimizer.load_state_dict(states[0])
        self.scheduler.load_state_dict(states[1])
        self.data.manual_seed(self.random.getrandbits(32))


def scheduler_of(recipe: Recipe, optimizer: optim.Optimizer) -> lr_scheduler.LRScheduler:
    steps = recipe.steps

    def after_warm_up(curve: Callable[[float], float]) -> lr_scheduler.LRScheduler:
        return lr_scheduler.LambdaLR(optimizer, lambda step: min(10 * step / steps, curve(step / steps)))

    return {
        "constant": lambda: lr_scheduler.LambdaLR(optimizer, lambda _: 1),
        "cosine": lambda: after_warm_up(lambda share: 0.55 + 0.45 * math.cos(math.pi * share)),
        "linear": lambda: after_warm_up(lambda share: 1 - share),
        "cooldown": lambda: after_warm_up(lambda share: min(1, 5 * (1 - share))),
        "step": lambda: lr_scheduler.MultiStepLR(optimizer, [steps // 2, 3 * steps // 4]),
        "restarts": lambda: lr_scheduler.CosineAnnealingWarmRestarts(optimizer, int(0.37 * steps)),
        "one_cycle": lambda: lr_scheduler.OneCycleLR(
            optimizer, recipe.rate, steps + 1, cycle_momentum=recipe.optimizer in ("adamw", "adam", "momentum")
        ),
    }[recipe.schedule]()

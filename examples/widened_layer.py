"""Widen a pretrained layer behind a gate, and check with ckptdiff that the surgery took.

    python examples/widened_layer.py DIR

`proj` gets four new input channels, initialised to zero. They pass through a gate, 1 + gate, with the
gate initialised to zero, so the widened model starts out as the pretrained one. Three variants are trained:

    held      the old weights are held at learning rate 0 for the first steps
    masked    the same, and the gradient of proj's old slice is masked throughout
    dead      as held, but the input is multiplied by the gate itself: a common mistake
"""

import sys
from pathlib import Path

import torch
from torch import nn

import ckptdiff
from ckptdiff.probes import per_sample_gradients

OLD, NEW, HOLD, STEPS = 36, 4, 20, 100
OLD_SLICE, NEW_SLICE = f"proj.weight[:, :{OLD}]", f"proj.weight[:, {OLD}:]"


class Model(nn.Module):
    def __init__(self, opening: float) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(1))
        self.proj, self.head = nn.Linear(OLD + NEW, 16), nn.Linear(16, 1)
        nn.init.zeros_(self.proj.weight[:, OLD:])
        self.opening = opening

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gated = torch.cat([x[..., :OLD], (self.opening + self.gate) * x[..., OLD:]], -1)
        return self.head(self.proj(gated).tanh())[..., 0]


def loss_fn(model: Model, x: torch.Tensor) -> torch.Tensor:
    target = x[..., :OLD].mean(-1) + x[..., OLD:].mean(-1)
    return (model(x) - target).square().mean()


def pretrained(opening: float) -> Model:
    torch.manual_seed(0)
    model = Model(opening)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(200):
        optimizer.zero_grad()
        loss_fn(model, nn.functional.pad(torch.randn(64, OLD), (0, NEW))).backward()
        optimizer.step()
    return model


def fine_tune(variant: str, folder: Path) -> None:
    model = pretrained(opening=0.0 if variant == "dead" else 1.0)
    # A learning rate belongs to a whole tensor, so `proj.weight` cannot be held without its new slice.
    held = [(name, p) for name, p in model.named_parameters() if name not in ("gate", "proj.weight")]
    learning = [("gate", model.gate), ("proj.weight", model.proj.weight)]
    optimizer = torch.optim.AdamW([{"params": learning}, {"params": held, "lr": 0.0}], lr=3e-3, weight_decay=0.1)
    samples = torch.randn(256, OLD + NEW)
    (folder / "runs" / variant).mkdir(parents=True, exist_ok=True)
    for step in range(STEPS + 1):
        if step:
            optimizer.param_groups[1]["lr"] = 3e-3 if step > HOLD else 0.0
            optimizer.zero_grad()
            loss_fn(model, torch.randn(64, OLD + NEW)).backward()
            if variant == "masked":
                model.proj.weight.grad[:, :OLD] = 0
            optimizer.step()
        if step % HOLD == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, folder / "runs" / variant / f"step{step}.pt")
            selectors = [NEW_SLICE, OLD_SLICE, "gate"]
            per_sample_gradients(model, loss_fn, samples, selectors, store=folder / "store", run=variant, step=step)


def main(folder: Path) -> None:
    for variant in ("held", "masked", "dead"):
        fine_tune(variant, folder)
    ckptdiff.scan(folder / "runs", folder / "store", slices=[OLD_SLICE, NEW_SLICE])
    ckptdiff.scan(folder / "runs" / "masked", folder / "store", frozen=OLD_SLICE)
    print(f"Now ask the store: ckptdiff check --store {folder / 'store'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "widened"))

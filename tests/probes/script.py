"""An ordinary training script for `ckptdiff run`. It prints each step's gradient, and last its whole state."""

import hashlib
import io
import json
import os
import signal
import sys

assert "numpy" not in sys.modules
import torch  # noqa: E402

mode = sys.argv[1]
print(json.dumps([__name__, sys.argv, sys.path[0]]))
torch.manual_seed(int(os.environ.get("RANK", "0")))
model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Dropout(0.2), torch.nn.Linear(3, 1))
if mode == "resumed":
    optimizers = [torch.optim.SGD(model[0].parameters(), 0.1, momentum=0.9), torch.optim.AdamW(model[2].parameters())]
    for parameter in model[0].parameters():
        optimizers[0].state[parameter] = {"momentum_buffer": torch.zeros_like(parameter)}
    for parameter in model[2].parameters():
        moments = {key: torch.ones_like(parameter) for key in ("exp_avg", "exp_avg_sq")}
        optimizers[1].state[parameter] = {"step": torch.tensor(100.0), **moments}
else:
    optimizers = [torch.optim.AdamW(model.parameters(), fused=mode == "fused")]
if mode == "faulty":
    torch.linalg.vector_norm = None
scaler = torch.amp.GradScaler("cpu", enabled=mode in ("scaled", "fused"))


def backward(overflows=False):
    model.zero_grad()
    for _ in range(2):
        scaler.scale(model(torch.randn(5, 4)).square().mean() * (float("inf") if overflows else 1)).backward()
    if not overflows:
        print(
            json.dumps(torch.cat([p.grad.flatten() / scaler.get_scale() for p in model.parameters()]).tolist()),
            flush=True,
        )


for step in range(20 + scaler.is_enabled()):
    if mode == "closure":
        optimizers[0].step(closure=backward)
        continue
    backward(overflows=step == 3 and scaler.is_enabled())
    for optimizer in optimizers:
        scaler.step(optimizer)
    scaler.update()
    if step == 11 and mode.startswith("SIG"):
        os.kill(os.getpid(), getattr(signal, mode))

state = [
    model.state_dict(),
    [o.state_dict() for o in optimizers],
    [p.grad for p in model.parameters()],
    torch.get_rng_state(),
]
torch.save(state, saved := io.BytesIO())
print(json.dumps(hashlib.sha256(saved.getvalue()).hexdigest()))
sys.exit(int(sys.argv[-1]) if sys.argv[-1].isdigit() else 0)

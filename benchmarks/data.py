"""Write the benchmarks' checkpoints: `python -m benchmarks.data KIND FOLDER [NUMBER]`.

This runs in a process of its own, because a child's peak memory starts at its parent's.
"""

import sys
import warnings
from pathlib import Path

import polars as pl
import torch
import torch.distributed.checkpoint as dcp
import xxhash
from safetensors.torch import save_file
from torch.utils.tensorboard import SummaryWriter

Shapes = dict[str, tuple[int, ...]]
STACKED = {f"h.{layer}.experts.weight": (16, 96, 384) for layer in range(6)}


def gpt(width: int = 384, layers: int = 6, vocabulary: int = 48_000) -> Shapes:
    block = {"norm1": (), "qkv": (3 * width,), "out": (width,), "norm2": (), "up": (4 * width,)}
    shapes = {"wte.weight": (vocabulary, width)}
    for layer in range(layers):
        shapes |= {f"h.{layer}.{name}.weight": (*rows, width) for name, rows in block.items()}
        shapes[f"h.{layer}.down.weight"] = (width, 4 * width)
    return shapes


def drawn(shapes: Shapes, scale: float = 0.02, dtype: torch.dtype = torch.float32) -> dict[str, torch.Tensor]:
    return {name: (torch.randn(shape) * scale).to(dtype) for name, shape in shapes.items()}


def saved(content: object, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path)


def study(folder: Path, shapes: Shapes, form: str = "float32", runs: int = 5) -> None:
    """Four steps of AdamW on random gradients."""
    dtype = torch.bfloat16 if form == "bf16" else torch.float32
    for run in range(runs):
        torch.manual_seed(run)
        model = drawn(shapes, dtype=dtype)
        optimizer = torch.optim.AdamW(model.items(), lr=1e-3)
        for step in (500, 1000, 1500, 2000):
            for tensor, gradient in zip(model.values(), drawn(shapes, 1e-4, dtype).values(), strict=True):
                tensor.grad = gradient
            optimizer.step()
            state = {"model": model, "optimizer": optimizer.state_dict(), "step": step}
            if form == "average":
                state["ema"] = {name: 0.9 * tensor for name, tensor in model.items()}
            if form == "dcp":
                dcp.save(state, checkpoint_id=folder / f"seed{run}" / f"step{step}")
            else:
                saved(state, folder / f"seed{run}" / f"step{step}.pt")


def pair(folder: Path) -> None:
    """Two models of 2 GB in bf16, one a slight change of the other."""
    model = drawn(gpt(2048, 19, 24_000), dtype=torch.bfloat16)
    for side in "ab":
        (folder / side).mkdir(parents=True)
        save_file(model, folder / side / "model.safetensors")
        for tensor in model.values():
            tensor += torch.randn_like(tensor) * 2e-4


def near(folder: Path, form: str, layers: int) -> None:
    """Three models that are close to each other."""
    model = drawn(gpt(2048, layers, 24_000), dtype=getattr(torch, form))
    for index in range(3):
        save_file(model, folder / f"{index}.safetensors")
        for tensor in model.values():
            tensor += torch.randn_like(tensor) * 2e-4


def crowded(folder: Path, count: int) -> None:
    """One small checkpoint, beside 200 folders of pictures named by hashes, and of numbered labels."""
    saved({"w": torch.ones(4)}, folder / "run" / "step1.pt")
    for index in range(count):
        (part := folder / "data" / f"part{index % 200}").mkdir(parents=True, exist_ok=True)
        name = f"{index:012}.txt" if index % 2 else f"{xxhash.xxh64_hexdigest(str(index).encode())}.jpg"
        (part / name).touch()


def sized(folder: Path, form: str, factor: int) -> None:
    """One checkpoint with Adam's state, of 350 MB times the factor: more layers, and a larger embedding."""
    shapes = gpt(layers=6 * factor, vocabulary=48_000 * factor)
    if form == "zero3":
        count = sum(torch.Size(shape).numel() for shape in shapes.values()) // 2
        for rank in range(2):
            stem = folder / "global_step1" / f"zero_pp_rank_{rank}_mp_rank_00"
            sizes = {name: torch.Size(shape) for name, shape in shapes.items()}
            about = {"param_shapes": [sizes], "global_steps": 1, "buffer_names": [], "shared_params": {}}
            saved({"module": {}} | about, Path(f"{stem}_model_states.pt"))
            inner = {"state": {0: {"step": 1, "exp_avg": torch.randn(count), "exp_avg_sq": torch.rand(count)}}}
            inner["param_groups"] = [{"params": [0], "betas": (0.9, 0.999), "eps": 1e-8}]
            state = {
                "zero_stage": 3,
                "partition_count": 2,
                "fp32_flat_groups": [torch.randn(count)],
                "optimizer_state_dict": inner,
            }
            saved({"optimizer_state_dict": state}, Path(f"{stem}_optim_states.pt"))
        return
    moments = {name: {"step": 1, "exp_avg": m, "exp_avg_sq": m * m} for name, m in drawn(shapes).items()}
    groups = [{"params": list(shapes), "betas": (0.9, 0.999), "eps": 1e-8}]
    state = {"model": drawn(shapes), "optimizer": {"state": moments, "param_groups": groups}}
    if form == "dcp":
        dcp.save(state, checkpoint_id=folder / "step1")
    elif form == "weights":
        saved(state["model"], folder / "model.pt")
        save_file(state["model"], folder / "model.safetensors")
    else:
        saved(state, folder / "step1.pt")


def many_checkpoints(folder: Path, runs: int) -> None:
    """100 steps of 300 small tensors."""
    names = [f"h.{index // 6}.part{index % 6}.weight" for index in range(300)]
    for run in range(runs):
        (folder / f"seed{run}").mkdir(parents=True)
        weights = torch.randn(300, 8, 8)
        for step in range(100):
            save_file(dict(zip(names, weights, strict=True)), folder / f"seed{run}" / f"step{step}.safetensors")
            weights = weights + 0.01 * torch.randn_like(weights)


def many_with_adam(folder: Path, runs: int) -> None:
    """The same with Adam's state and a loss. In one run of thirty, the optimizer is reset halfway."""
    names = [f"h.{index // 6}.part{index % 6}.weight" for index in range(300)]
    for run in range(runs):
        weights = torch.randn(300, 8, 8)
        for step in range(100):
            counter = 100 * (step - 50 * (run % 30 == 7 and step > 50) + 1)
            m, v = 0.2 * torch.randn_like(weights), 1 + 0.1 * torch.rand_like(weights)
            state = {n: {"step": counter, "exp_avg": m[n], "exp_avg_sq": v[n]} for n in range(300)}
            group = {"lr": 1e-3, "betas": (0.9, 0.999), "eps": 1e-8, "params": list(state), "param_names": names}
            content = {
                "model": dict(zip(names, weights, strict=True)),
                "loss": 3 / (step + 1) + 0.01 * torch.rand(()).item(),
            }
            content |= {"optimizer": {"state": state, "param_groups": [group]}, "step": 100 * (step + 1)}
            saved(content, folder / f"seed{run}" / f"step{100 * (step + 1)}.pt")
            weights = weights + 0.01 * torch.randn_like(weights)


def sweep(folder: Path, n_tensors: int, runs: int) -> None:
    """Five rates, and ten steps of each seed, with Adam's state."""
    names = [f"h.{index // 6}.part{index % 6}.weight" for index in range(n_tensors)]
    for run in range(runs):
        weights, (seed, rate) = torch.randn(n_tensors, 8, 8), divmod(run, 5)
        group = {"lr": 1e-3 * 2**rate, "betas": (0.9, 0.999), "eps": 1e-8, "params": list(range(n_tensors))}
        for step in range(100, 1001, 100):
            weights = weights + 5 * group["lr"] * torch.randn_like(weights)
            m, v = 0.2 * torch.randn_like(weights), 1 + 0.05 * torch.rand_like(weights)
            state = {n: {"step": step, "exp_avg": m[n].clone(), "exp_avg_sq": v[n].clone()} for n in group["params"]}
            content = {
                "model": {name: each.clone() for name, each in zip(names, weights, strict=True)},
                "optimizer": {"state": state, "param_groups": [group | {"param_names": names}]},
                "loss": 2 + 200 / step + 0.02 * torch.randn(()).item(),
                "config": {"seed": seed},
            }
            saved(content, folder / f"lr{rate}/seed{seed}/step{step}.pt")


def many_steps(folder: Path, steps: int) -> None:
    """One run of four small tensors."""
    weights = torch.randn(4, 16, 16)
    for step in range(steps):
        save_file({f"h.{i}.weight": each for i, each in enumerate(weights)}, folder / f"step{step}.safetensors")
        weights = weights + 0.01 * torch.randn_like(weights)


def log(folder: Path, form: str, n_names: int) -> None:
    """One small checkpoint, and a log of a million values."""
    saved({"w": torch.ones(4)}, folder / "step1.pt")
    names = [f"train/metric_{index}" for index in range(n_names)]
    values = enumerate(torch.rand(1_000_000 // n_names, n_names, dtype=torch.float64).tolist())
    records = ({"step": step} | dict(zip(names, row, strict=True)) for step, row in values)
    if form == "tfevents":
        with SummaryWriter(folder, max_queue=10_000) as writer:
            for step, row in values:
                for name, value in zip(names, row, strict=True):
                    writer.add_scalar(name, value, step)
    elif form == "csv":
        pl.DataFrame(records).write_csv(folder / "log.csv")
    else:
        pl.DataFrame(records).write_ndjson(folder / "log.jsonl")


def experts(folder: Path, suffix: str, count: int) -> None:
    tensors = drawn({f"layers.{index // 1000}.experts.{index % 1000}.weight": (8, 8) for index in range(count)})
    (save_file if suffix == "safetensors" else torch.save)(tensors, folder / f"step1.{suffix}")


def bert(layers: int) -> Shapes:
    matrices = dict.fromkeys("qkvo", (768, 768)) | {"up": (3072, 768), "down": (768, 3072)}
    shapes = {"words.weight": (30_522, 768), "positions.weight": (512, 768)}
    for layer in range(layers):
        for module, shape in (matrices | {"norm_a": (768,), "norm_b": (768,)}).items():
            shapes |= {f"layers.{layer}.{module}.weight": shape, f"layers.{layer}.{module}.bias": shape[:1]}
    return shapes


def ports(folder: Path, form: str, number: int) -> None:
    """A model, of BERT's shapes or of many experts, and what is made of it."""
    experts = (
        f"layers.{index // 400}.experts.{index // 4 % 100}.{'qkvo'[index % 4]}.weight" for index in range(number)
    )
    shapes = bert(number) if form == "bert" else dict.fromkeys(experts, (96, 64))
    model = drawn(shapes)

    def fused() -> dict[str, torch.Tensor]:
        port = dict(model)
        for name in (name for name in model if ".q." in name):
            q, k, v = (port.pop(name.replace(".q.", f".{part}.")) for part in "qkv")
            rotated = [x.unflatten(0, (-1, 2, 16)).transpose(1, 2).flatten(0, 2) for x in (q, k)]
            port[name.replace(".q.", ".qkv.")] = torch.cat([*rotated, v])
        return port

    makers = {
        "a": lambda: model,
        "renamed": lambda: {name.replace("weight", "kernel"): x for name, x in model.items()},
        "trained": lambda: {name: x + 0.002 * torch.randn_like(x) for name, x in model.items()},
        "turned": lambda: {name: x.t().contiguous().half() for name, x in model.items()},
        "fused": fused,
        "other": lambda: drawn(shapes),
    }
    for name, make in makers.items():
        save_file(make(), folder / f"{name}.safetensors")


def gpt2(folder: Path, layers: int) -> None:
    """Two models of GPT-2's shapes and names. Noise is what takes the assignment longest."""
    widths = {"attn.c_attn": (768, 2304), "attn.c_proj": (768, 768), "mlp.c_fc": (768, 3072), "mlp.c_proj": (3072, 768)}
    modules = {f"h.{layer}.{name}": shape for layer in range(layers) for name, shape in widths.items()}
    modules |= {f"h.{layer}.ln_{number}": (768,) for layer in range(layers) for number in (1, 2)} | {"ln_f": (768,)}
    shapes = {f"{name}.weight": shape for name, shape in (modules | {"wte": (50257, 768), "wpe": (1024, 768)}).items()}
    shapes |= {f"{name}.bias": shape[-1:] for name, shape in modules.items()}
    for side in "ab":
        save_file({f"transformer.{name}": x for name, x in drawn(shapes).items()}, folder / f"{side}.safetensors")


def wide(folder: Path, width: int) -> None:
    for side in "ab":
        save_file(drawn({"0.weight": (width, 1024), "2.weight": (1024, width)}), folder / f"{side}.safetensors")


def main(kind: str, folder: Path, number: int) -> None:
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True)
    name, _, form = kind.partition("-")
    makers = {
        "study": lambda: study(folder, gpt() | (STACKED if form == "average" else {}), form),
        "tiny": lambda: study(folder, gpt(4, vocabulary=8), form),
        "large": lambda: study(folder, gpt(1024), form),
        "pair": lambda: pair(folder),
        "near": lambda: near(folder, form, number),
        "crowded": lambda: crowded(folder, number),
        "sized": lambda: sized(folder, form, number),
        "tensor": lambda: saved({"w": torch.empty(number, dtype=torch.bfloat16).normal_()}, folder / "step1.pt"),
        "many": lambda: (many_with_adam if form == "adam" else many_checkpoints)(folder, number),
        "sweep": lambda: sweep(folder, int(form), number),
        "steps": lambda: many_steps(folder, number),
        "log": lambda: log(folder, form, number),
        "experts": lambda: experts(folder, form, number),
        "ports": lambda: ports(folder, form, number),
        "gpt2": lambda: gpt2(folder, number),
        "wide": lambda: wide(folder, number),
    }
    makers[name]()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))

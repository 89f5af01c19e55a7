"""`ckptdiff.load` and `average`, against torch."""

import pytest
import torch
import torch.distributed.checkpoint as dcp
from evaluation import state
from product import cli
from safetensors.torch import load_file
from torch.testing import assert_close
from training import save, train, weights, write

import ckptdiff

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def assert_equal(found, expected):
    assert_close(found, dict(expected), rtol=0, atol=0)


@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
@pytest.mark.parametrize("mmap", [False, True])
def test_every_dtype_comes_back_bit_for_bit(root, suffix, mmap):
    x = torch.randn(1500, 1500)
    saved = {"fc.weight": x, "count": torch.tensor(7), "none": x[:0].clone(), "turns": torch.complex(x[0], x[1])}
    saved |= {str(kind): (9 * x[:5]).to(kind) for kind in (torch.bfloat16, torch.float8_e5m2, torch.bool, torch.int16)}
    saved |= {"turned": x[:9].T} if suffix == ".pt" else {}
    ckptdiff.load(save(root / f"a{suffix}", saved), mmap=mmap)["fc.weight"].zero_()
    assert_equal(ckptdiff.load(root / f"a{suffix}", mmap=mmap), saved)


def test_wrappers_go_and_ties_stay(root):
    table = torch.randn(9, 4)
    saved = {"module._orig_mod.wte.weight": table, "module._orig_mod.lm_head.weight": table}
    found = ckptdiff.load(save(root / "a.pt", {"state_dict": saved, "epoch": 1}))
    assert_equal(found, {"wte.weight": table, "lm_head.weight": table})
    assert found["wte.weight"] is found["lm_head.weight"]
    assert_equal(ckptdiff.load(root / "a.pt", only="lm_head"), {"lm_head.weight": table})


def test_the_average_of_the_weights_keeps_what_it_lacks(root):
    model, average = weights(0) | {"norm.running_var": torch.ones(3)}, weights(1)
    assert_equal(ckptdiff.load(save(root / "a.pt", {"model": model, "ema": average}), ema=True), model | average)
    with pytest.raises(ckptdiff.CkptdiffError, match="holds no average"):
        ckptdiff.load(save(root / "b.pt", model), ema=True)


def test_a_tensor_that_cannot_be_read_is_never_just_missing(root):
    path = save(root / "a.pt", weights() | {"graph": torch.eye(3).to_sparse()})
    with pytest.raises(ckptdiff.CkptdiffError, match="its graph cannot be read"):
        ckptdiff.load(path)
    assert list(ckptdiff.load(path, only="dec")) == ["dec.weight"]


def near(start, seed, dtype=torch.float32):
    torch.manual_seed(seed)
    return {name: (x + 0.1 * torch.randn_like(x)).to(dtype) for name, x in start.items()}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_weighted_mean_of_three_layouts_is_rounded_once(root, dtype):
    start = weights(**{"fc.weight": (700, 600), "fc.bias": (700,)})
    models = [near(start, seed, dtype) | {"steps": torch.tensor(seed)} for seed in range(3)]
    dcp.save({"model": models[0]}, checkpoint_id=root / "first", no_dist=True)
    paths = root / "first", save(root / "b.pt", {"model": models[1]}), save(root / "c.safetensors", models[2])
    cli("average", *paths, "--weights", "1,1,2", "--out", root / "mean.safetensors")
    means = {name: (sum(w * m[name].double() for w, m in zip((1, 1, 2), models, strict=True)) / 4) for name in start}
    assert_equal(
        load_file(root / "mean.safetensors"), {n: x.to(dtype) for n, x in means.items()} | {"steps": models[2]["steps"]}
    )


@pytest.mark.parametrize(("option", "steps"), [("--last", (30, 40)), ("--top", (10, 30))])
def test_a_runs_last_or_best_come_from_the_store(root, store, tmp_path, option, steps):
    train(root / "a")
    write(root / "a/metrics.csv", "step,val_loss\n0,5\n10,1\n20,3\n30,2\n40,4\n")
    ckptdiff.scan(root, store)
    options = ("average", "--run", "a", option, 2, "--store", store, "--out")
    cli(*options, tmp_path / "mean.safetensors")
    a, b = (state(root / f"a/ckpt{step}.pt") for step in steps)
    assert_close(load_file(tmp_path / "mean.safetensors"), {name: (a[name] + b[name]) / 2 for name in a})
    (root / "a/ckpt30.pt").unlink()
    assert "ckpt30.pt" in cli(*options, tmp_path / "again.safetensors", status=2).stderr


START = weights(**{"fc.weight": (40, 50), "fc.bias": (40,)})
CODES = {"codes": torch.ones(4, 4, dtype=torch.int8)}
REFUSED = {
    "look unrelated": (weights(5, **{"fc.weight": (40, 50), "fc.bias": (40,)}) | CODES, []),
    "fc.bias do not line up": (START | CODES | {"fc.bias": torch.ones(3)}, []),
    "extra do not line up": (START | CODES | {"extra": torch.ones(3)}, []),
    "fc.bias is not finite in": (START | CODES | {"fc.bias": torch.full((40,), torch.nan)}, []),
    "holds quantised codes": (START | {"codes": 2 * CODES["codes"]}, []),
    "needs 2 positive numbers": (START | CODES, ["--weights", "1,0"]),
    "Give it or them": (START | CODES, ["--run", "a"]),
    "none of these is an adapter": (START | CODES, ["--base", "x"]),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_has_no_mean_is_refused_and_leaves_nothing(root, words):
    first, options = REFUSED[words]
    paths = save(root / "a.pt", first), save(root / "b.pt", START | CODES)
    assert words in cli("average", *paths, *options, "--out", root / "mean.safetensors", status=2).stderr
    assert sorted(root.iterdir()) == list(paths)


def test_nothing_is_written_over_and_a_folder_needs_a_config(root):
    paths = [save(root / f"{name}.safetensors", START) for name in "ab"]
    for out, words in (
        (paths[0], "never written over"),
        (root, "never"),
        (root / "new", "no config"),
        ("m.pt", "ends in"),
    ):
        assert words in cli("average", *paths, "--out", out, status=2).stderr
    assert_equal(load_file(paths[0]), START)


def test_two_seeds_can_be_averaged_once_aligned(root):
    from torch import nn

    def network(seed):
        torch.manual_seed(seed)
        return nn.Sequential(nn.Linear(12, 64), nn.ReLU(), nn.Linear(64, 10)).state_dict()

    a, b = (save(root / f"{seed}.pt", network(seed)) for seed in (1, 2))
    cli("average", a, b, "--out", root / "mean.safetensors", status=2)
    ckptdiff.similar(a, b, out=root / "aligned.safetensors")
    assert ckptdiff.average([a, root / "aligned.safetensors"], root / "mean.safetensors").exists()

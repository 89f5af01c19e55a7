"""Each probe against float64 worked out here, and none of them changes the training."""

import json
import math
import random
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from product import cli, close, rows
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from ckptdiff import CkptdiffError
from ckptdiff.probes import GradSNR, branch_gradients, log_scalars, per_sample_gradients, save_gradients_json


def squared_error(model, x):
    return (model(x) - 1).square().sum() / 2


@pytest.fixture
def linear():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 3))


def test_per_sample_gradients_of_a_linear_layer(linear, store):
    samples = torch.randn(9, 6)
    found = per_sample_gradients(
        linear, squared_error, iter(samples), ["weight[:, 4:]", "0."], store=store, run="a", step=5
    )
    residuals = samples.double() @ linear[0].weight.detach().double().T + linear[0].bias.detach().double() - 1
    outer = residuals[:, :, None] * samples.double()[:, None, :]
    for selector, g in {
        "weight[:, 4:]": outer[..., 4:].flatten(1),
        "0.": torch.cat([outer.flatten(1), residuals], 1),
    }.items():
        each, mean = g.norm(dim=1).mean().item(), g.mean(0).norm().item()
        assert found[selector] == close({"avg_per_sample_norm": each, "mean_grad_norm": mean, "snr": mean / each})
    stored = rows(store, "select run, step, n_samples, snr from gradients where name = '0.weight[:,4:]'")
    assert stored == [("a", 5, 9, close(found["weight[:, 4:]"]["snr"]))]
    assert "a@5" in cli("grads", store).stdout


def test_no_samples_gradient_is_kept(linear):
    alive, most = weakref.WeakSet(), []
    linear[0].weight.register_hook(lambda gradient: alive.add(gradient) or most.append(len(alive)))
    per_sample_gradients(linear, squared_error, torch.randn(50, 6), "weight")
    assert max(most) <= 2


@pytest.mark.parametrize(
    ("selector", "samples", "words"),
    [
        ("wieght", 2, "nearest names: 0.weight"),
        ("spare", 2, "spare has no gradient"),
        ("0.bias", 2, "requires_grad"),
        ("weight", 0, "no samples"),
    ],
)
def test_bad_input_is_named(selector, samples, words, linear):
    linear.spare = nn.Parameter(torch.ones(2))
    linear[0].bias.requires_grad_(False)
    with pytest.raises(CkptdiffError, match=words):
        per_sample_gradients(linear, squared_error, torch.randn(samples, 6), [selector])


def test_branch_against_the_rest_on_paper():
    a, b, c = (nn.Parameter(torch.zeros(1)) for _ in range(3))
    a.grad, b.grad = torch.tensor([4.0]), torch.tensor([2.0])
    found = branch_gradients([a, b, c], [torch.tensor([3.0]), None, torch.tensor([4.0])])  # the rest is (1, 2, -4)
    assert found == close({"branch_norm": 5, "rest_norm": 21**0.5, "ratio": 21**0.5 / 5, "cosine": -13 / 5 / 21**0.5})
    assert branch_gradients([a], [None]) == close(
        {"branch_norm": 0, "rest_norm": 4, "ratio": math.nan, "cosine": math.nan}
    )
    original = a.grad
    with pytest.raises(ZeroDivisionError):
        branch_gradients([a, c], [torch.ones(1), None], synchronize=lambda _: 1 / 0)
    assert (a.grad is original, c.grad) == (True, None)


TWO_RANKS = """
import json, sys, torch, torch.distributed as dist
from ckptdiff.probes import branch_gradients

rank = int(sys.argv[2])
dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=2)
a, b = torch.nn.Parameter(torch.zeros(2)), torch.nn.Parameter(torch.zeros(1))
a.grad, b.grad = torch.tensor([3.0, 1.0]), torch.tensor([4.0])
branch = [[torch.tensor([1.0, 5.0]), None], [torch.tensor([2.0, -5.0]), torch.tensor([4.0])]][rank]
print(json.dumps(branch_gradients([a, b], branch, synchronize=lambda ps: [dist.all_reduce(p.grad) for p in ps])))
assert a.grad.tolist() == [3, 1] and branch[0][0] == rank + 1
dist.destroy_process_group()
"""


def test_branches_are_summed_across_two_processes_before_any_norm(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [
        subprocess.Popen([sys.executable, "-c", TWO_RANKS, tmp_path / "meet", str(r)], stdout=subprocess.PIPE)
        for r in (0, 1)
    ]
    for rank in ranks:
        found = json.loads(rank.communicate(timeout=120)[0].splitlines()[-1])
        assert (found, rank.returncode) == (close({"branch_norm": 5, "rest_norm": 1, "ratio": 0.2, "cosine": 0}), 0)


def test_running_snr():
    parameters, probe = [nn.Parameter(torch.zeros(5)), nn.Parameter(torch.zeros(2))], GradSNR(beta=0.9)
    for step in range(30):
        g = torch.randn(7, generator=torch.Generator().manual_seed(step)) + 1
        g[5:] *= step % 3 == 1
        parameters[0].grad, parameters[1].grad = g[:5], g[5:] if step % 3 == 1 else None
        g = g.double()
        mean, power = (g, g @ g) if step == 0 else (0.9 * mean + 0.1 * g, 0.9 * power + 0.1 * g @ g)  # noqa: F821
        assert probe.observe(iter(parameters)) == (None if step < 7 else close(float(mean @ mean / power)))


class Sink:
    def add_scalar(self, *_):
        pass

    flush = add_scalar


def noisy_loss(model, x):
    return squared_error(model, x * random.random() + np.random.rand())


def probed_training(probe):
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(0)
    model = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Linear(8, 1))
    optimizer, parameters, snr = torch.optim.AdamW(model.parameters()), list(model.parameters()), GradSNR()
    for _ in range(9):
        optimizer.zero_grad()
        loss = noisy_loss(model, torch.randn(4, 6))
        if probe == "per_sample":  # between the forward and the backward pass, the most delicate place
            per_sample_gradients(model, noisy_loss, (torch.randn(4, 6) for _ in range(3)), ["0.weight[:, 3:]", "1."])
        loss.backward()
        if probe == "branch":
            branch_gradients(
                parameters, [p.grad for p in parameters], synchronize=lambda ps: [p.grad.mul_(2) for p in ps]
            )
        elif probe == "snr":
            snr.observe(parameters)
        elif probe == "scalars":
            log_scalars(Sink(), "train", {"loss": loss}, 0)
        optimizer.step()
    tensors = [model.state_dict(), optimizer.state_dict()["state"], [p.grad for p in parameters], torch.get_rng_state()]
    return [*tensors, random.random(), np.random.rand()]


@pytest.mark.parametrize("probe", ["per_sample", "branch", "snr", "scalars"])
def test_observing_changes_nothing(probe):
    torch.testing.assert_close(probed_training(probe), probed_training(None), rtol=0, atol=0)


def scalars_in(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_log_scalars_as_tensorboard_reads_them(tmp_path):
    metrics = {
        "loss": math.nan,
        "ok": True,
        "name": "x",
        "n": 3,
        "deep": {"n": 1, "lr": np.float32(0.5), "t": torch.tensor(2), "list": [1]},
    }
    log_scalars(None, "train", metrics, 7)
    log_scalars(SummaryWriter(tmp_path), "train", metrics, 7, skip=["n"])
    expected = {"train/loss": math.nan, "train/ok": 1, "train/deep/lr": 0.5, "train/deep/t": 2}
    assert scalars_in(tmp_path) == {tag: [(7, close(value))] for tag, value in expected.items()}


def test_export_gives_a_folder_for_each_run(study, tmp_path):
    for _ in range(2):
        cli("export", "--tensorboard", tmp_path, "--store", study.store)
    assert len(list(tmp_path.iterdir())) == 6
    found = scalars_in(tmp_path / "seed2")
    assert found["drift/whole_model"] == [
        close(row) for row in rows(study.store, "select step, l2 from drift where run = 'seed2' order by 1")
    ]
    assert {"checkpoint/loss", "divergence/from_seed1", "update_rms/head.weight"} <= found.keys()


def test_grads_shows_ratios_and_nan_for_what_is_missing(tmp_path):
    def layer(norm):
        return {"avg_per_sample_norm": 9, "mean_grad_norm": norm, "snr": math.nan}

    results = {
        "good": {"w[:, 4:]": layer(1), "old": layer(3)},
        "zero": {"w[:, 4:]": layer(1), "old": layer(0)},
        "lacking": {"old": layer(3)},
    }
    save_gradients_json(tmp_path / "g.json", results)
    lines = [
        line.split() for line in cli("grads", tmp_path / "g.json", "--ratio", "w[:,4:]", "old").stdout.splitlines()
    ]
    assert lines[-3:] == [["good", "0.333333"], ["zero", "NaN"], ["lacking", "NaN"]]
    assert ["mean_grad_norm", "good", "zero", "lacking"] in lines
    assert ["w[:,", "4:]", "1", "1", "NaN"] in lines


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[1]", "top level"),
        ('{"layer": {"snr": 1}}', "layer snr of layer"),
        ('{"m": {"l": {"snr": "x"}}}', "no number"),
        ("{", "not valid JSON"),
    ],
)
def test_json_of_another_shape_is_named(text, words, tmp_path):
    (tmp_path / "g.json").write_text(text)
    assert words in cli("grads", tmp_path / "g.json", status=2).stderr

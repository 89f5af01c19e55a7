"""Really trained runs, each with one fault planted, and healthy runs that only look odd."""

import math
import shutil

import pytest
import torch
from product import cli, rows, value
from training import save, train, weights

import ckptdiff

SAVES = range(0, 61, 10)


def findings(root, store, **options):
    ckptdiff.scan(root, store, **options)
    return rows(store, "select kind, run, step, name from findings where severity <> 'note' order by all")


def set_lr(t, lr):
    t.optimizer.param_groups[0]["lr"] = lr


def test_relations(study):
    found = {
        row[:2]: row[2:]
        for row in rows(
            study.store, "select run_a, run_b, relation, last_equal_step, first_divergent_step from relations"
        )
    }
    assert found.pop(("seed1", "seed1_rerun")) == ("identical", 40, None)
    assert found.pop(("seed2", "seed2_fork")) == ("fork", 20, 30)
    assert (
        found.pop(("seed1", "seed1_shuffled")) == found.pop(("seed1_rerun", "seed1_shuffled")) == ("shared_init", 0, 10)
    )
    assert list(found.values()) == [("independent", None, None)] * 11
    assert rows(study.store, "from findings") == []
    assert rows(
        study.store, "select key from config_diffs where run_b = 'seed1_shuffled' and run_a = 'seed1' order by 1"
    ) == [("data_seed",), ("out_dir",)]


def test_relations_without_step_0_and_without_evidence(study, root, store):
    for run, steps in {
        "seed1": (10, 20),
        "seed1_shuffled": (10, 20),
        "seed2": (0, 10),
        "seed2_fork": (0, 30),
        "seed3": (40,),
    }.items():
        (root / run).mkdir()
        for step in steps:
            shutil.copy(study.root / run / f"ckpt{step}.pt", root / run)
    ckptdiff.scan(root, store)
    found = {
        row[:2]: row[2:] for row in rows(store, "select run_a, run_b, relation, first_divergent_step from relations")
    }
    assert found["seed1", "seed1_shuffled"] == ("shared_init", 10)
    assert found["seed1", "seed2"] == ("independent", None)
    assert found["seed2", "seed2_fork"] == found["seed1", "seed3"] == ("unknown", None)


def test_the_first_tensor_to_differ_is_named(root, store):
    train(root / "a")
    train(root / "b", fault=lambda t: t.step == 20 and t.model.head.weight.grad[0, 0].mul_(2))
    ckptdiff.scan(root, store)
    assert rows(store, "select step, name, rank, n_changed from first_differences") == [(20, "head.weight", 1, 1)]


def test_what_looks_odd_and_is_normal(root, store):
    def freeze(t):
        t.model.blocks[0].requires_grad_(False).zero_grad()

    train(root / "warm_up", 1, saves=SAVES, fault=lambda t: set_lr(t, 1e-2 * (t.step / 60) ** 2))
    train(root / "decay_to_zero", 2, saves=SAVES, fault=lambda t: set_lr(t, 3e-3 * max(0, 1 - t.step / 45)))
    train(root / "uneven", 3, saves=(0, 2, 4, 6, 50, 51, 60))
    train(root / "frozen", 4, saves=SAVES, fault=freeze)
    train(root / "held", 5, saves=SAVES, fault=lambda t: set_lr(t, 3e-3 * (t.step > 25)), lr=0.0)
    assert findings(root, store, cohort=".*") == []
    assert cli("check", "--store", store).stdout.startswith("Passed: 3 notes")
    cli("check", "--store", store, "--fail-on", "note", status=1)


def test_counting_micro_batches_as_steps_is_no_reset(root, store):
    train(root / "a", saves=SAVES)
    for path in (root / "a").iterdir():
        save(path, (saved := torch.load(path)) | {"step": 8 * saved["step"]})
    assert findings(root, store) == []


def test_non_finite_is_found_once(root, store):
    train(root / "a", saves=SAVES, fault=lambda t: t.step == 30 and t.model.head.weight.grad.fill_(math.inf))
    assert findings(root, store) == [("non_finite", "a", 30, "head.weight")]
    assert "non_finite in a, step 30" in cli("check", "--store", store, "--fail-on", "error", status=1).stdout


def test_duplicate_checkpoint(root, store):
    for run in "ab":
        train(root / run, saves=SAVES)
    for step in (30, 40):
        save(root / f"b/ckpt{step}.pt", torch.load(root / "b/ckpt20.pt") | {"step": step})
    assert findings(root, store) == [("duplicate_checkpoint", "b", 30, "*")]
    assert value(store, "select relation from relations") == "identical"


def test_optimizer_reset_in_place_and_into_a_new_folder(root, store):
    def reset(t):
        return t.step == 31 and t.optimizer.state.clear()

    train(root / "a", saves=SAVES, fault=reset)
    train(root / "b", saves=(40, 50, 60), fault=reset)
    train(root / "resumed_well", saves=(40, 50, 60))
    assert findings(root, store) == [("optimizer_reset", "a", 40, "*"), ("optimizer_reset", "b", 40, "*")]


@pytest.mark.parametrize("rotates", [False, True])
def test_update_spike_also_from_sketches(rotates, root, store):
    options = {"file": "ckpt.pt", "after_save": lambda _: ckptdiff.scan(root, store)} if rotates else {}
    train(
        root / "a",
        saves=SAVES,
        fault=lambda t: set_lr(t, 2e-2 if 32 < t.step < 48 and t.step != 40 else 3e-3),
        **options,
    )
    assert [row[:3] for row in findings(root, store)] == [("update_spike", "a", 40)]
    assert ("an estimate" in value(store, "select message from findings")) is rotates
    cli("check", "--store", store, "--set", "spike_factor=50")
    assert "thresholds are" in cli("check", "--store", store, "--set", "spike=50", status=2).stderr


def test_stuck_tensor(root, store):
    train(root / "a", saves=SAVES, lr=1e-3, dtype=torch.bfloat16)
    assert findings(root, store) == [("stuck_tensor", "a", 60, f"blocks.{i}.ln.weight") for i in (0, 1)]
    assert "blocks.0.ln.weight and 1 more tensor" in cli("check", "--store", store, status=1).stdout


def test_frozen_moved(root, store):
    for run, decay in (("decayed", 0.1), ("held", 0.0)):
        train(root / run, weight_decay=decay, fault=lambda t: t.model.head.weight.grad[:, :4].zero_())
    assert findings(root, store, frozen="head.weight[:, :4]") == [("frozen_moved", "decayed", 10, "head.weight")]
    assert len(findings(root, store)) == 1  # the declaration is remembered


def test_eps_dominated(root, store):
    train(root / "a", fault=lambda t: [p.grad.mul_(1e-8) for p in t.model.parameters()])
    train(root / "b", fault=lambda t: t.model.wte.weight.grad.mul_(1e-8))
    assert [row[:3] for row in findings(root, store) if row[0] != "stuck_tensor"] == [("eps_dominated", "a", 10)]


def test_outlier_run_needs_four_different_seeds(root, store):
    for seed in (1, 2):
        train(root / f"seed{seed}", seed)
    train(root / "rerun", 1)
    train(root / "odd", 9, fault=lambda t: [p.grad.mul_(20) for p in t.model.parameters()])
    assert findings(root, store) == []
    train(root / "seed4", 4)
    assert findings(root, store) == [("outlier_run", "odd", 10, "*")]


def test_one_run_with_another_decay_is_an_outlier_and_a_sweep_of_decays_is_none(root, store):
    for seed in range(1, 6):
        train(root / f"seed{seed}", seed, weight_decay=12 if seed == 3 else 0.01)
    assert [found[:2] for found in findings(root, store)] == [("outlier_run", "seed3")]
    assert value(store, "select message from findings").endswith("Its optimizer alone has weight_decay=12.")
    train(root / "seed6", 6, weight_decay=3)
    assert findings(root, store) == []


def test_the_relation_ignores_a_common_mean_and_the_vectors(root, store):
    for seed in (1, 2):
        matrix, gain = (weights(s, x=shape)["x"] for s, shape in ((seed, (40, 40)), (0, (40,))))
        save(root / f"seed{seed}/step5.pt", {"matrix": matrix + 3, "a": gain, "b": gain + 1})
    ckptdiff.scan(root, store)
    assert value(store, "select relation from relations") == "independent"


def test_a_run_that_is_far_off_at_one_step_is_no_outlier(root, store):
    for seed in range(6):
        for step in range(3):
            save(
                root / f"seed{seed}/step{step}.pt",
                {"w": weights(9 * seed + step, w=(50, 50))["w"] * (1 + (seed == step == 0))},
            )
    assert findings(root, store) == []


@pytest.mark.parametrize(("copied", "kinds"), [("q", []), ("qkvo", [("cloned_layers",)])])
def test_one_matrix_that_is_like_another_layers_is_no_cloned_layer(copied, kinds, root, store):
    state = weights(**{f"h.{layer}.{part}.weight": (16, 16) for layer in (0, 1) for part in "qkvo"})
    state |= {f"h.1.{part}.weight": state[f"h.0.{part}.weight"] + 0.3 * state["h.1.q.weight"] for part in copied}
    save(root / "step10.pt", state)
    ckptdiff.scan(root, store)
    assert rows(store, "select kind from findings") == kinds

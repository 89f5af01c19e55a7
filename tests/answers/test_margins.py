"""Cases on both sides of the conditions that keep a rule or a sentence from claiming too much."""

from itertools import combinations

import pytest
import torch
from product import rows
from training import save, weights

import ckptdiff
from ckptdiff.answers.seeds.pairs import JOINT, apart_sentences
from ckptdiff.answers.seeds.samples import Sample


def is_found(kind, root, store):
    ckptdiff.scan(root, store)
    return bool(rows(store, "from findings where kind = ?", kind))


def moved(by):
    return {name: weight + by * weights(1)[name] for name, weight in weights(0).items()}


@pytest.mark.parametrize(("last_rate", "expected"), [(1e-2, True), (1e-3, False)])
def test_weights_that_settle_as_the_rate_falls_were_not_reset(root, store, last_rate, expected):
    for step, distance, rate in ((0, 0, 1e-2), (10, 0.2, 1e-2), (20, 0.1, last_rate)):
        save(root / "run" / f"step{step}.pt", {"model": moved(distance), "step": step, "lr": rate})
    assert is_found("weights_reset", root, store) == expected


@pytest.mark.parametrize(("last_step", "expected"), [(30, True), (100, False)])
def test_an_average_may_close_more_of_its_gap_in_a_longer_interval(root, store, last_step, expected):
    """At a decay of 0.99, ten steps leave 0.904 of the gap, and eighty leave 0.448."""
    for step, gap in ((0, 1), (10, 0.904), (20, 0.904**2), (last_step, 0.904**2 * 0.448)):
        content = {"model": moved(step / 1e5), "ema": moved(-0.2 * gap), "step": step}
        save(root / "run" / f"step{step}.pt", content)
    assert is_found("ema_reset", root, store) == expected


@pytest.mark.parametrize(("share", "expected"), [(0.002, True), (0.05, False)])
def test_an_expert_that_is_little_used_is_not_dead(root, store, share, expected):
    model = weights(0, **{"mlp.experts.up_proj": (8, 16, 16)})
    m = weights(1, m=(8, 16, 16))["m"]
    m[3] *= share
    state = {0: {"step": 100, "exp_avg": m, "exp_avg_sq": torch.ones_like(m)}}
    group = {"lr": 1e-3, "betas": (0.9, 0.999), "eps": 1e-8, "params": [0], "param_names": list(model)}
    save(root / "run" / "step100.pt", {"model": model, "optimizer": {"state": state, "param_groups": [group]}})
    assert is_found("dead_expert", root, store) == expected


def test_a_fork_is_no_measure_of_nondeterminism(study):
    query = "select n_pairs, distance from noise_sources where source = 'nondeterminism' and name = '*' and step = 40"
    assert rows(study.store, query) == [(1, 0.0)]


@pytest.mark.parametrize(
    ("with_others", "expected"), [((0.5, 0.5, 0.5), ["d"]), ((0.7, 0.7, 0.7), []), ((0.3, 0.3, 0.75), [])]
)
def test_a_seed_is_set_apart_only_if_it_is_clearly_unlike_each_other(with_others, expected):
    ckas = dict.fromkeys(combinations("abc", 2), 0.8) | {(run, "d"): with_others[i] for i, run in enumerate("abc")}
    sample = Sample(
        cohort="all",
        metric="cka",
        step=1,
        since_step=None,
        values={JOINT.join(pair): value for pair, value in ckas.items()},
        diverged=[],
        absent=[],
        is_estimate=False,
        last_step=1,
        seeds=frozenset("abcd"),
    )
    assert [sentence.split()[0] for sentence in apart_sentences({"all": sample})] == expected


def said_of(folder, losses, saves=(0,)):
    for step in saves:
        save(folder / f"runs/run/step{step}.pt", {"model": moved(step / 100)})
    (folder / "runs/run/log.csv").write_text("step,loss\n" + "".join(f"{step},{x}\n" for step, x in enumerate(losses)))
    ckptdiff.scan(folder / "runs", folder / "store")
    return ckptdiff.open_store(folder / "store").timeline("run")


def test_a_curve_that_has_turned_up_again_is_not_improving_on_average(tmp_path):
    """Both last fifths are far below the fifth before, and begin with the lowest value."""
    flat, turned = [5.0] * 80 + [0.9] + [1.0] * 19, [5.0] * 80 + [0.9] + [1.0] * 9 + [3.0] * 10
    assert "on average: 0.995 in its last fifth, and 5 in" in said_of(tmp_path / "a", flat).verdict[-1]
    assert "has not improved since step 80" in said_of(tmp_path / "b", turned).verdict[-1]


def test_of_equally_good_checkpoints_the_first_is_best(tmp_path):
    found = said_of(tmp_path, [3.0, 1.0, 1.0], saves=(0, 1, 2))
    assert (found.best_step, found.verdict[0][:21]) == (1, "Best by loss: step 1,")
    assert found.verdict[-1].startswith("loss has not improved since step 1")

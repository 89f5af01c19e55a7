"""`timeline`, the plots of metrics, and the caller's own frames."""

import json

import pandas as pd
import polars as pl
import pytest
import torch
from product import cli, close, panels
from training import flat, grid, save, train, weights, write

import ckptdiff
from ckptdiff import CkptdiffError
from ckptdiff.answers.timeline.stretches import timeline_of
from ckptdiff.derive.session import session
from ckptdiff.render.timeline import timeline_lines


def story(root, store, run="run0", metric=None, best=None):
    ckptdiff.scan(root, store)
    with session(store) as opened:
        return timeline_of(opened, run, metric, best)


def events(told):
    return [(stretch.step, event.text) for stretch in told.stretches for event in stretch.events]


def test_a_healthy_run_has_no_event_and_its_movement_is_that_of_float64(study):
    found = json.loads(cli("timeline", "seed2", "--store", study.store, "--format", "json").stdout)
    a, b = (torch.load(study.root / f"seed2/ckpt{step}.pt") for step in (10, 20))
    moved = float((flat(b["model"]) - flat(a["model"])).norm())
    assert [row["events"] for row in found] == [[]] * 5
    expected = {"since": 10, "step": 20, "lr": 3e-3, "moved": close(moved), "moved_per_lr": close(moved / 0.03)}
    expected["changed"] = 1  # weight decay moves every element
    assert found[2] == expected | {"is_estimate": False, "events": [], "loss": b["loss"]}


def test_a_logged_rate_is_summed_along_its_own_curve(root, store):
    for step in (0, 10):
        save(root / f"run0/step{step}.pt", {"w": torch.full((4,), step / 10)})
    write(root / "run0/log.csv", "step,lr\n0,0\n2,1\n10,0\n")  # a triangle of area 5
    assert story(root, store).stretches[1].moved_per_lr == close(2 / 5)


def test_a_resume_that_changed_the_decay_and_froze_a_layer(root, store):
    def resumed(t):
        if t.step > 20:
            t.optimizer.param_groups[0]["weight_decay"] = 0.3
            t.model.wte.weight.grad = None
        if t.step <= 10:
            t.model.head.weight.grad = None

    train(root / "run0", fault=resumed)
    write(
        root / "run0/log.csv", "step,x\n" + "".join(f"{step},1\n" for step in (5, 10, 15, 20, 22, 24, 22, 24, 30, 40))
    )
    told = story(root, store)
    assert [(step, text.partition(". ")[0]) for step, text in events(told)] == [
        (10, "stood still from here: head.weight"),
        (20, "began to move: head.weight"),
        (30, "steps 22 to 24 were logged twice, as after a resume"),
        (30, "weight_decay 0.01 → 0.3 in optimizer.0"),
        (30, "stood still from here: wte.weight"),
        (30, "warning: setting_changed"),
    ]
    lines = [line.split()[0] for line in timeline_lines(told, 300) if line]
    assert (lines[0], lines[-11:]) == ("Best", ["0", "*", "0-10", "*", "10-20", "*", "*", "*", "*", "20-30", "30-40"])


@pytest.mark.parametrize(
    ("counters", "step"),
    [((10, 20, 10, 20), 30), ((10, 10, 20, 30), 20), ((9, 19, 28, 38), None), ((0, 0, 1, 1), None)],
)
def test_a_schedule_that_restarted_and_one_that_only_lags(counters, step, root, store):
    for at, counter in zip((10, 20, 30, 40), counters, strict=True):
        save(root / f"run0/step{at}.pt", {"model": weights(at), "scheduler": {"last_epoch": counter}})
    assert [(at, text[:25]) for at, text in events(story(root, store))] == (
        [(step, "warning: schedule_restart")] if step else []
    )


def test_a_flag_that_the_optimizer_ignored_and_a_setting_that_follows_a_schedule(root, store):
    for step in range(1, 7):
        group = {"params": [0], "weight_decay": 0.01, "momentum": step / 10}
        state = {"model": weights(step), "optimizer": {"state": {}, "param_groups": [group]}}
        config = {"weight_decay": 0.01 if step < 4 else 0.3, "out_dir": f"/{step}"}
        save(root / f"run0/step{step}.pt", state | {"config": config})
    assert [(step, text.partition(". ")[0]) for step, text in events(story(root, store))] == [
        (4, "weight_decay 0.01 → 0.3 in the config"),
        (4, "warning: setting_ignored"),
    ]


def test_a_long_run_fits_a_screen_and_keeps_the_step_of_its_finding(root, store):
    for step in range(100):
        save(root / f"run0/step{step}.pt", weights(step - (step == 57)))
    told = story(root, store)
    assert [at for at, text in events(told) if text.startswith("warning: duplicate_checkpoint")] == [57]
    assert (56, 57) in [(stretch.since, stretch.step) for stretch in told.stretches]
    assert len(list(timeline_lines(told, 80))) <= 28


def test_the_best_checkpoint_its_file_and_the_trend(root, store):
    grid(root, runs=1, steps=(10, 20, 30, 40))
    table = "step,loss,val_loss,val_acc,x\n10,4,3,0.1,1\n20,3,2,0.2,1\n25,2.5,1,,\n30,2,2.5,nan,2\n40,1,,0.4,0\n"
    write(root / "run0/log.csv", table)
    assert story(root, store).verdict == [
        "Best by val_loss: step 20, with the lowest value, 2, of the 3 of 4 checkpoints that have it.",
        f"Its file still exists: {root}/run0/step20.pt",
        "It was better at step 25, 1, where the store has no checkpoint.",
        "val_loss has not improved since step 25: 1 then, and 2.5 at step 30.",
    ]
    (root / "run0/step40.pt").unlink()
    assert story(root, store, metric="VAL_ACC").verdict == [
        "Best by val_acc: step 40, with the highest value, 0.4.",
        f"Its file is gone, or out of reach: {root}/run0/step40.pt",
        f"The best that is still there is step 20, with 0.2: {root}/run0/step20.pt",
        "val_acc was still improving at the end: 0.2 at step 20, and 0.4 at 40.",
    ]
    assert "add --best min or --best max" in story(root, store, metric="x").verdict[0]
    assert story(root, store, metric="x", best="max").verdict[0].startswith("Best by x: step 30")
    with pytest.raises(CkptdiffError, match=r"no metric val_los\. The nearest: val_loss"):
        story(root, store, metric="val_los")
    assert "The nearest: run0" in cli("timeline", "run", "--store", store, status=2).stderr


@pytest.mark.parametrize(("slope", "words"), [(1, "still improving on average: 100.5 in its"), (0, "has not improved")])
def test_a_noisy_curve_is_judged_by_its_mean_and_not_by_its_luckiest_batch(slope, words, root, store):
    grid(root, runs=1)
    losses = (0 if step == 7 else 100 + step % 2 + slope * (4 - step // 20) for step in range(100))
    write(root / "run0/log.csv", "step,loss\n" + "".join(f"{step},{loss}\n" for step, loss in enumerate(losses)))
    assert words in story(root, store).verdict[-1]


def test_a_file_that_was_overwritten_is_not_the_best_checkpoints(root, store):
    for step, loss in ((1, 1.0), (2, 2.0)):
        save(root / "run0/ckpt.pt", {"model": weights(), "step": step, "loss": loss})
        told = story(root, store)
    assert told.verdict[1] == f"Its file has changed since it was scanned: {root}/run0/ckpt.pt"


def test_a_checkpoint_of_several_files_is_found_again_and_averaged_whole(root, store, tmp_path):
    nets = {"G": weights(1), "D": weights(2, **{"judge.weight": (5, 7)})}
    for step in (10, 20):
        for net, state in nets.items():
            save(root / f"run0/{step}_net_{net}.pth", {name: w + step / 1000 for name, w in state.items()})
    write(root / "run0/log.csv", "step,val_loss\n10,2\n20,1\n")
    assert story(root, store).verdict[1].startswith("Its file still exists")
    cli("average", "--run", "run0", "--last", 2, "--store", store, "--out", out := tmp_path / "mean.safetensors")
    expected = sum(float(flat(state).add(0.015).sum()) for state in nets.values())
    assert float(flat(ckptdiff.load(out)).sum()) == close(expected, abs=1e-4)
    save(root / "run0/20_net_G.pth", weights(3))
    assert "has changed since" in ckptdiff.open_store(store).timeline("run0").verdict[1]


def test_no_checkpoint_is_called_best_without_a_value_at_its_step(root, store):
    grid(root, runs=1, steps=(10, 20))
    assert "no checkpoint can be called best" in story(root, store).verdict[0]
    write(root / "run0/log.csv", "step,loss\n9,2\n19,1\n")
    assert story(root, store).verdict[0].startswith("No checkpoint has loss at its own step")


def test_the_plots_draw_what_was_logged(root, store, tmp_path):
    train(root / "run0", saves=(1, 2))
    grid(root / "other", runs=1)
    write(root / "other/run0/log.csv", "step,<b>acc,learning_rate\n1,0.5,0.1\n9,0.75,0.2\n")
    ckptdiff.scan(root, store)
    [metric], [rate] = panels(store, "metric", names=["<b>acc"]), panels(store, "lr")
    assert metric.rows.select("step", "value").rows() == [(1, 0.5), (9, 0.75)]
    assert sorted(rate.rows["value"]) == [0.003, 0.003, 0.1, 0.2]
    cli("plot", "metric", "<b>acc", "--out", out := tmp_path / "acc.svg", "--store", store)
    assert "&lt;b&gt;acc" in out.read_text()
    assert "The nearest: <b>acc" in cli("plot", "metric", "acc", "--out", out, "--store", store, status=2).stderr
    assert "takes no name" in cli("plot", "lr", "acc", "--out", out, "--store", store, status=2).stderr


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame, pd.DataFrame])
def test_a_query_joins_the_callers_own_frames(kind, study):
    store, scores = ckptdiff.open_store(study.store), kind({"run": ["seed1", "seed3"], "score": [0.5, 0.25]})
    runs = scores  # a view counts before a variable
    query = "select seed, score, (select count(*) from {0}) from runs join {0} using (run) order by 1"
    expected = [(1, 0.5, 2), (3, 0.25, 2)]
    assert store.sql(query.format("scores")).rows() == store.sql(query.format("mine"), mine=runs).rows() == expected
    with pytest.raises(CkptdiffError, match="runs is the name of a view"):
        store.sql("from runs", runs=scores)


def test_a_run_is_found_by_a_folder_above_it_and_the_answer_comes_first(root, store):
    for run in ("a/logs/version_0", "b/x", "b/y"):
        save(root / run / "step1.pt", {"model": weights(len(run) + ord(run[-1])), "loss": 1.0})
    ckptdiff.scan(root, store)
    lines = cli("timeline", "a/", "--store", store).stdout.splitlines()
    assert lines[0].startswith("Best by loss: step 1") and "a/logs/version_0: 1 checkpoint, at step 1." in lines
    assert "The nearest: b/" in cli("timeline", "b", "--store", store, status=2).stderr


def test_the_only_run_needs_no_name(root, store, study):
    grid(root, runs=1)
    ckptdiff.scan(root, store)
    assert cli("timeline", "--store", store).stdout == cli("timeline", "run0", "--store", store).stdout
    assert "name a run. The store has seed1, " in cli("timeline", "--store", study.store, status=2).stderr

"""`check` passes only where all was read, and a healthy training never fails it."""

import json
import os
import re
import shutil
import signal

import pytest
from product import cli, killed, rows, value
from training import save, train, weights, write

import ckptdiff


def cut_short(path, age=0):
    path.write_bytes(path.read_bytes()[:3000])
    os.utime(path, (path.stat().st_mtime - age,) * 2)


def gaps(store):
    return rows(store, "select kind, step from gaps")


@pytest.mark.parametrize(("step", "age"), [(20, 0), (20, 86400), (40, 86400)])
def test_a_checkpoint_that_cannot_be_read_fails_until_it_is_accepted(step, age, root, store):
    train(root / "a")
    cut_short(root / f"a/ckpt{step}.pt", age)
    cli("scan", root, "--store", store, "--strict", status=1)
    said = cli("check", "--store", store, status=1).stdout
    assert said.startswith("Incomplete") and f"incomplete: unreadable_checkpoint in a, step {step}" in said
    assert f"The last scan finished at {value(store, 'select scanned_at from scans')} UTC." in said
    done = cli("check", "--store", store, "--accept", f"unreadable_checkpoint:a:{step}", "--format", "json")
    assert [(row["kind"], row["is_accepted"]) for row in json.loads(done.stdout)] == [("unreadable_checkpoint", True)]


def test_a_save_under_way_and_rotation_fail_nothing(root, store):
    train(root / "a", saves=(0, 10))
    ckptdiff.scan(root, store)
    shutil.rmtree(root / "a")
    train(root / "a", saves=(20, 30, 40))
    cut_short(root / "a/ckpt40.pt")
    cli("scan", root, "--store", store, "--strict")
    assert rows(store, "select cause from problems order by 1") == [("being_written",), ("pair_missing",)]
    assert cli("check", "--store", store).stdout.startswith("Passed")


@pytest.mark.parametrize("is_missing", [False, True])
def test_an_empty_root_fails_until_its_runs_are_back_or_found_elsewhere(is_missing, root, store):
    train(root / "a", saves=(0, 10))
    ckptdiff.scan(root, store)
    moved = root.rename(root.with_name("moved"))
    if not is_missing:
        root.mkdir()
    cli("scan", root, "--store", store, status=2 * is_missing)
    assert gaps(store) == [("empty_root", None)]
    cli("check", "--store", store, status=1)
    ckptdiff.scan(moved, store)
    assert gaps(store) == []


def test_wherever_a_scan_is_killed_the_store_is_as_it_was_or_says_so_or_is_whole(root, store):
    train(root / "a", saves=(0, 10))
    ckptdiff.scan(root, store)
    train(root / "a")
    write(root / "a/log.csv", "step,loss\n10,1\n")
    states = []
    for moment in range(1, 99, 4):
        copy = shutil.copytree(store, store.with_name(f"killed{moment}"))
        status = killed(moment, "scan", root, "--store", copy)
        states.append(
            (
                *rows(copy, "select count(*) from checkpoints"),
                *rows(copy, "from metrics where source = 'log.csv'"),
                *gaps(copy),
            )
        )
        if status != -signal.SIGKILL:
            break
    whole = ((5,), ("a", 10, "loss", 1.0, "log.csv", False))
    assert (states[0], states[-1]) == (((2,),), whole)
    assert all(state == whole or ("unfinished_scan", None) in state for state in states[1:])
    assert ((2,), ("unfinished_scan", None)) in states


def test_a_scan_of_a_part_fails_the_gate(root, store):
    train(root / "a", saves=(0, 10))
    ckptdiff.scan(root, store, only="head")
    assert gaps(store) == [("partial_scan", 0)]


def test_a_rate_that_scatters_the_weights_is_not_taken_for_another_runs_file(root, store):
    def too_fast(t):
        t.optimizer.param_groups[0]["lr"] = 3.0 if t.step > 30 else 3e-3

    train(root / "a", saves=range(0, 61, 10), fault=too_fast)
    ckptdiff.scan(root, store)
    assert rows(store, "select kind, step from findings where severity <> 'note'") == [("diverged", 40)]


def test_a_folder_of_unlike_models_passes_on_one_screen_and_says_what_was_not_compared(root, store):
    for run, name in (("alice", "encoder"), ("bob", "decoder")):
        save(root / run / "step1.pt", weights(1, **{name: (4, 4)}))
    ckptdiff.scan(root, store)
    lines = cli("check", "--store", store).stdout.splitlines()
    assert "All were read, but not all could be compared" in " ".join(lines[:2]) and len(lines) <= 24
    assert set(re.findall(r"\w+", " ".join(lines))) >= {
        k for (k,) in rows(store, "select kind from coverage where not is_checked")
    }

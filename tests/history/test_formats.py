"""Every released store opens whole, and a store grows new tables and columns without a new format."""

import json
import os
import shutil
import signal

import polars as pl
import pytest
import torch
from product import DATA, assert_equals_a_clean_scan, assert_same_tables, close, contents, killed, rows, value
from training import grid, save

import ckptdiff
from ckptdiff.store.commit import commit
from ckptdiff.store.manifest import store_volume
from ckptdiff.store.tables import TABLES, Table
from ckptdiff.store.transaction import MOST_SMALL_FILES
from ckptdiff.store.verify import verify
from ckptdiff.views.definitions import definitions

OLD = DATA / "store_format_1_digests"
SAME_DIGEST = "select list(run order by run) from checkpoints where step = 1 group by digest order by 1"


def write_the_runs_of_the_old_store(root):
    """Format 1 gave `ones` and `zeros` one digest, and stored the secret."""
    ones, zeros = torch.ones(4, 4), torch.zeros(4, 4)
    for step in (1, 2):
        ramp = torch.arange(16.0).reshape(4, 4) + step
        for run, tensors in {
            "ones": (ones, zeros, ones.clone()),
            "zeros": (ones, zeros, zeros.clone()),
            "tied": (ramp, ramp, ones),
        }.items():
            model = dict(zip(("a.weight", "b.weight", "c.weight"), tensors, strict=True))
            save(root / run / f"step{step}.pt", {"model": model, "config": {"api-key": "hunter2", "depth": 3}})


def write_misread_runs(root):
    def model(seed):
        return {"fc.weight": torch.arange(6.0).reshape(2, 3) * seed + seed**2}

    for step in (5, 10):
        save(root / f"gan/{step}_net_G.pth", model(step))
        save(root / f"gan/{step}_net_D.pth", model(step + 1))
        meta = {"iter": step, "mmengine_version": "0.10.7"}
        save(root / f"mm/iter_{step}.pth", {"meta": meta, "state_dict": model(1), "ema_state_dict": model(step)})
    save(root / "flat/step5.pt", model(2) | {"fc.weight.exp_avg": torch.ones(2, 3)})
    save(root / "micro/ckpt.pt", {"model": model(3), "iter_num": 20, "step_count": 5})
    save(root / "plain/step5.pt", model(4))
    for name in ("best", "last"):
        save(root / f"both/{name}.pt", model(6))
    for path in root.rglob("*.*"):
        os.utime(path, ns=(0, 10**18))


def format_of(store):
    return json.loads((store / "ckptdiff.json").read_text())["format"]


@pytest.mark.parametrize("made", ["store_format_1", "store_format_2", "store_format_3"])
def test_a_released_store_opens_whole_and_takes_new_scans(made, root, store):
    """Each was made from the `hf_trainer` case, and is never to be made again."""
    shutil.copytree(DATA / made, store)
    for view in definitions().values():
        if view.is_public and not view.is_macro:
            rows(store, f"from {view.name}")
    truth = json.loads((DATA / "zoo/hf_trainer/truth.json").read_text())
    norms = {
        row[:3]: row[3]
        for row in rows(store, "select run, step, name, l2 from tensors where role = 'weight' and not is_slice")
    }
    assert norms == {(row["run"], row["step"], row["name"]): close(row["l2"]) for row in truth["tensors"]}
    assert [
        value(store, f"select count(*) from {view}") for view in ("moments", "spectra", "gradients", "gradient_steps")
    ] == [88, 96, 1, 2]
    shutil.copytree(DATA / "zoo/hf_trainer/runs/run_a", root / "again")
    ckptdiff.scan(root, store)
    assert value(store, "select relation from relations where (run_a, run_b) = ('again', 'run_a')") == "identical"
    gap = (
        "select max(list_distance(a.sums, b.sums)) from sketches a join sketches b using (step, "
        "basis) where (a.run, b.run) = ('again', 'run_a')"
    )
    assert value(store, gap) < 1e-12
    assert verify(store_volume(store))[0] == []


def test_reading_format_1_writes_nothing_and_has_right_digests(store):
    before = contents(shutil.copytree(OLD, store))
    assert rows(store, SAME_DIGEST) == [(["ones"],), (["tied"],), (["zeros"],)]
    assert (rows(store, "from superseded"), verify(store_volume(store))[0]) == ([], [])
    assert contents(store) == before


def test_the_first_scan_migrates_and_tops_up_what_is_still_there(root, store):
    shutil.copytree(OLD, store)
    write_the_runs_of_the_old_store(root)
    ckptdiff.scan(root, clean := store.with_name("clean"))
    (root / "tied/step1.pt").unlink()
    assert ckptdiff.scan(root, store).n_measured == 5
    assert_same_tables(store, clean)
    assert (format_of(store), rows(store, "from superseded")) == (3, [])
    assert rows(store, "select distinct key from configs") == [("depth",)]
    assert ckptdiff.scan(root, store).bytes_read == 0


def test_kill_9_at_every_write_of_the_migration(tmp_path):
    formats = []
    for moment in range(1, 99):
        store = shutil.copytree(OLD, tmp_path / f"killed{moment}")
        status = killed(moment, "label", "--reset", "--store", store)
        formats.append(format_of(store))
        assert_same_tables(store, OLD)
        commit(store_volume(store), lambda _: None)
        assert (format_of(store), verify(store_volume(store))[0]) == (3, [])
        assert_same_tables(store, OLD)
        if status == 0:
            break
        assert status == -signal.SIGKILL
    assert (formats[:2], formats[-1]) == ([1, 1], 3)


def test_a_new_column_and_a_new_table_read_as_null_and_empty_and_survive_compaction(root, store, monkeypatch):
    grid(root, steps=(0,))
    ckptdiff.scan(root, store)
    with monkeypatch.context() as later:
        later.setitem(TABLES, "tensors", Table(TABLES["tensors"].columns | {"skew": "float"}, TABLES["tensors"].key))
        later.setitem(TABLES, "notes", Table({"run": "text", "note": "text"}))
        assert rows(store, "select distinct skew from stored('tensors')") == [(None,)]
        assert rows(store, "from stored('notes')") == []
        one = pl.DataFrame({"run": ["run0"], "step": [0]})

        def change(transaction):
            transaction.edit("tensors", [one], lambda found: found.with_columns(skew=0.5))
            transaction.append("notes", pl.DataFrame({"run": ["run0"], "note": ["kept"]}))

        commit(store_volume(store), change)
    # A writer that knows neither of them goes on, through several compactions.
    for step in range(1, 3 * MOST_SMALL_FILES):
        grid(root, steps=(step,))
        ckptdiff.scan(root, store)
    assert rows(store, "select run, step, count(*) from stored('tensors') where skew = 0.5 group by all") == [
        ("run0", 0, 3)
    ]
    assert value(store, "select len(getvariable('files')['notes'])") == 1
    assert_equals_a_clean_scan(store, root)


def test_what_the_first_release_misread_is_superseded_and_not_doubled(tmp_path):
    """The store is the first release's. It took the GAN for several runs, and mmengine's average for its weights."""
    root, store = tmp_path / "runs", shutil.copytree(DATA / "store_format_1_misread", tmp_path / "store")
    write_misread_runs(root)
    for name in json.loads((store / "ckptdiff.json").read_text())["tables"]["checkpoints"]:
        stored = pl.read_parquet(store / name)
        stored.with_columns(pl.col("root", "path").str.replace("/runs", str(root), literal=True)).write_parquet(
            store / name
        )
    before = value(store, "select count(*) from tensors")
    n_right = value(store, "select count(*) from tensors where run = 'plain'")
    (root / "mm/iter_5.pth").unlink()
    ckptdiff.scan(root, store)
    assert rows(store, "select run, step from checkpoints order by all") == [
        *(("both", 0), ("flat", 5), ("gan", 5), ("gan", 10), ("micro", 5), ("mm", 10), ("plain", 5))
    ]
    assert value(store, "select count(*) from superseded_tensors") == before - n_right
    assert_equals_a_clean_scan(store, root)
    assert ckptdiff.scan(root, store).bytes_read == 0


def test_a_scan_takes_out_the_secrets_that_an_earlier_release_stored(root, store, monkeypatch):
    config = {"db_pass": "hunter2!", "argv": "--smtp-pw hunter2! --lr 1", "depth": 3}
    with monkeypatch.context() as earlier:
        earlier.setattr("ckptdiff.formats.facts.without_secrets", lambda _, text: text)
        for seed in (1, 2):
            save(root / "a/step1.pt", {"model": {"w": torch.full((4, 4), float(seed))}, "config": config})
            (root / "a/config.yaml").write_text("bot: xoxb-1-hunter2!")
            ckptdiff.scan(root, store)
    manifest = store / "ckptdiff.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))

    def n_leaks():
        return sum("hunter2" in str(pl.read_parquet(path).rows()) for path in store.rglob("*.parquet"))

    assert n_leaks() >= 6
    ckptdiff.scan(root, store)
    assert n_leaks() == 0
    assert dict(rows(store, "select key, value from configs")) == {"argv": "--smtp-pw <hidden> --lr 1", "depth": "3"}

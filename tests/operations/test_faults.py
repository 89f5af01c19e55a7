"""Whatever happens to a scan, the next one ends in the tables of a clean scan."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import time

import pytest
from product import (
    assert_equals_a_clean_scan,
    assert_same_tables,
    cli,
    command,
    contents,
    killed,
    rows,
    value,
    wait_for,
)
from training import grid, save, weights

import ckptdiff
from ckptdiff import CkptdiffError
from ckptdiff.formats.files import Reader
from ckptdiff.options import ScanOptions
from ckptdiff.pipeline.scanning import run_scan
from ckptdiff.store import commit, transaction
from ckptdiff.store.manifest import read_manifest, store_volume

WHOLE = "select (select count(*) from tensors) = 3 * (select count(*) from checkpoints)"


def test_kill_9_at_every_write_of_units_a_commit_and_a_compaction(root, store, tmp_path):
    for step in range(transaction.MOST_SMALL_FILES):
        grid(root, steps=(step,))
        ckptdiff.scan(root, store)
    grid(root, steps=(20,))
    ckptdiff.scan(root, clean := tmp_path / "clean")
    resumed_from = []
    for moment in range(1, 99):
        copy = shutil.copytree(store, tmp_path / f"killed{moment}")
        status = killed(moment, "scan", root, "--store", copy, "--unit-mb", "0.1")
        assert value(copy, WHOLE)
        resumed_from.append(run_scan(ScanOptions([root], copy, unit_mb=0.1)).bytes_read)
        assert_same_tables(copy, clean)
        if status == 0:
            break
        assert status == -signal.SIGKILL
    assert value(copy, "select len(getvariable('files')['tensors'])") < transaction.MOST_SMALL_FILES
    assert resumed_from == sorted(resumed_from, reverse=True)
    assert len(set(resumed_from)) == 4  # all three units, two, one, none


def test_a_scan_makes_as_many_commits_however_the_clock_ticks(root, store, monkeypatch):
    def commits_for(step):
        before = read_manifest(store_volume(store))[0].sequence
        grid(root, steps=(step,))
        ckptdiff.scan(root, store)
        return read_manifest(store_volume(store))[0].sequence - before

    gmtime, ticks = time.gmtime, itertools.count()
    monkeypatch.setattr(time, "gmtime", lambda: gmtime(next(ticks)))
    commits_for(1)
    assert commits_for(2) == 3  # that it began, the totals, and that it finished


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_scan_that_is_reading(stop, running, root, store):
    """The files are holes, which would take minutes to read. How soon it stops is in the benchmarks."""
    header = json.dumps({"w": {"dtype": "F32", "shape": [1 << 38], "data_offsets": [0, 1 << 40]}}).encode()
    with (root / "step1.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(8 + len(header) + (1 << 40))
    with running(*command("scan", root, "--store", store), stderr=subprocess.PIPE) as scan:
        wait_for(lambda: int(open(f"/proc/{scan.pid}/io").read().split()[1]) > 1 << 29)  # noqa: PTH123, SIM115
        scan.send_signal(stop)
        assert (scan.wait(20), scan.stderr.read()) == (128 + stop, b"")
    (root / "step1.safetensors").unlink()
    grid(root)
    ckptdiff.scan(root, store)
    assert_equals_a_clean_scan(store, root)


def test_two_scans_and_a_reader(root, store):
    grid(root, runs=16, steps=(0,))
    ckptdiff.scan(root, store)
    grid(root, runs=16, steps=range(1, 25))
    scans = [subprocess.Popen(command("scan", root, "--store", store, "--unit-mb", size)) for size in (30, 999)]
    seen = set()
    while any(scan.poll() is None for scan in scans):
        [(is_whole, count)] = rows(store, f"{WHOLE}, (select count(*) from checkpoints)")
        assert is_whole
        seen.add(count)
    assert [scan.returncode for scan in scans] == [0, 0]
    assert len(seen) > 1
    assert_equals_a_clean_scan(store, root)


@pytest.mark.parametrize("options", ["size=256k", "ro"])
def test_a_full_disk_or_a_read_only_store_leaves_the_old_store(options, root, store, tmp_path):
    """On a real small file system, in a mount namespace of its own."""
    grid(root, runs=1, steps=(1,))
    ckptdiff.scan(root, store)
    grid(root, runs=4, steps=(1, 2, 3))
    (mounted := tmp_path / "mounted").mkdir()
    script = f"""mount -t tmpfs none {mounted} && cp -r {store}/. {mounted} &&
        mount -o remount,{options} {mounted} || exit 99
        "$@"; status=$?; cp -r {mounted} {tmp_path}/after; exit $status"""
    namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    done = subprocess.run([*namespace, *command("scan", root, "--store", mounted)], capture_output=True, text=True)
    if done.returncode in (1, 99) and "ckptdiff" not in done.stderr:
        pytest.skip("this machine allows no mount namespace")
    assert (done.returncode, "cannot write the store" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    # The disk may have had room for a first whole commit. Nothing of a second is left.
    assert set(contents(store / "data").values()) <= set(contents(tmp_path / "after/data").values())
    manifest = json.loads((tmp_path / "after/ckptdiff.json").read_text())
    assert {f"data/{path.name}" for path in (tmp_path / "after/data").iterdir()} == manifest["sizes"].keys()
    cli("verify", "--store", tmp_path / "after")
    ckptdiff.scan(root, tmp_path / "after")
    assert_equals_a_clean_scan(tmp_path / "after", root)


@pytest.mark.parametrize("fault", ["overwritten", "renamed over", "truncated", "deleted"])
def test_a_checkpoint_that_changes_during_the_scan_leaves_no_mixed_rows(fault, root, store, monkeypatch):
    grid(root)
    victim, descriptors, pending = root / "run1/step2.pt", Reader.descriptors, [fault]

    def meddling(self, files):
        """After the headers were read and the files opened, and before their tensors are read."""
        opened = descriptors(self, files)
        if pending and pending.pop():
            time.sleep(0.02)  # past the resolution of the file system's clock
            match fault:
                case "overwritten":
                    save(victim, weights(7))
                case "renamed over":
                    save(root / "new", weights(7)).replace(victim)
                case "truncated":
                    os.truncate(victim, 100)
                case "deleted":
                    victim.unlink()
        return opened

    monkeypatch.setattr(Reader, "descriptors", meddling)
    assert ckptdiff.scan(root, store).n_measured == 5
    assert rows(store, "select run, step, cause from problems") == [("run1", 2, "changed")]
    assert value(store, "select count(*) from diffs where ('run1', 2) in ((run_a, step_a), (run_b, step_b))") == 0
    if fault == "truncated":
        save(victim, weights(7))
    ckptdiff.scan(root, store)
    assert_equals_a_clean_scan(store, root)


def test_a_store_of_a_newer_format_is_refused_untouched(root, store):
    grid(root)
    store.mkdir()
    (store / "ckptdiff.json").write_text('{"format": 99, "whatever": []}')
    before = contents(store)
    for arguments in (("scan", root), ("summary",), ("forget", "run0")):
        assert "has format 99" in cli(*arguments, "--store", store, status=2).stderr
    assert contents(store) == before


def test_a_manifest_cannot_name_files_outside_its_store(store):
    store.mkdir()
    (store / "ckptdiff.json").write_text('{"format": 1, "retired": {"../precious.txt": 0}}')
    with pytest.raises(CkptdiffError, match="is damaged"):
        ckptdiff.open_store(store)


def test_old_files_go_only_after_readers_have_had_their_time(root, store, monkeypatch):
    def unused():
        return {f"data/{path.name}" for path in (store / "data").iterdir()} - json.loads(
            (store / "ckptdiff.json").read_text()
        )["rows"].keys()

    for steps in ((1,), (1, 2)):  # a file that is saved again has its row replaced
        grid(root, steps=steps)
        ckptdiff.scan(root, store)
    (store / "data" / f"tensors-{'0' * 32}.parquet").touch()
    earlier, now = unused(), time.time()
    assert len(earlier) > 1
    monkeypatch.setattr(time, "time", lambda: now + 2 * commit.GRACE_SECONDS)
    grid(root, steps=(3,))
    ckptdiff.scan(root, store)
    assert not earlier & unused()
    assert value(store, WHOLE)


def test_the_half_written_files_of_killed_scans_go_in_the_end(root, store, monkeypatch):
    grid(root, steps=(1,))
    ckptdiff.scan(root, store)
    grid(root, steps=(2,))
    for moment in range(1, 6):  # each step of the first commit: its rows, the manifest and the spare
        assert killed(moment, "scan", root, "--store", store) == -signal.SIGKILL
    assert len(list(store.rglob("*.partial"))) == 3
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 2 * commit.ABANDONED_SECONDS)
    ckptdiff.scan(root, store)
    assert list(store.rglob("*.partial")) == []


def test_a_merge_never_builds_a_file_of_more_rows_than_a_new_one_may_have(root, store, monkeypatch):
    monkeypatch.setattr(transaction, "MOST_ROWS", 10)
    for step in range(transaction.MOST_SMALL_FILES + 1):
        save(root / "run" / f"step{step}.pt", {name: weight + step for name, weight in weights().items()})
        ckptdiff.scan(root, store)
    manifest = json.loads((store / "ckptdiff.json").read_text())
    assert sorted(manifest["rows"][name] for name in manifest["tables"]["tensors"]) == [3] * 6 + [9]

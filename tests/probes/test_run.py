"""`ckptdiff run` on a script that knows nothing of it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from product import BIN, cli, close, command, free_port, rows

SCRIPT = Path(__file__).with_name("script.py")


def expected(stdout, every=1, first=1):
    """From the gradients that the script printed, in float64."""
    gradients = [np.array(line) for line in map(json.loads, stdout.splitlines()[1:]) if isinstance(line, list)]
    found, mean, power = [], None, None
    for step, g in enumerate(gradients, first):
        if step % every == 0:
            mean, power = (0.98 * mean + 0.02 * g, 0.98 * power + 0.02 * g @ g) if found else (g, g @ g)
            found.append(
                (step, close(np.linalg.norm(g)), close(mean @ mean / power, rel=1e-5) if len(found) > 6 else None)
            )
    return found


def recorded(store):
    return rows(store, "select step, grad_norm, snr from gradient_steps order by step")


def test_the_script_keeps_its_argv_output_status_and_every_bit(store):
    arguments = [SCRIPT, "plain", "--every", "--help", "3"]
    alone = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    probed = cli("run", "--store", store, "--every", 2, *arguments, status=3)
    assert (probed.stdout, probed.stderr) == (alone.stdout, alone.stderr)
    assert recorded(store) == expected(alone.stdout, every=2)
    assert rows(store, "select run, count(*) from gradient_steps group by run") == [("script", 10)]


@pytest.mark.parametrize("mode", ["scaled", "fused", "closure", "resumed"])
def test_scalers_closures_and_a_resume_with_two_optimizers(mode, store):
    done = cli("run", "--store", store, SCRIPT, mode)
    assert recorded(store) == expected(done.stdout, first=101 if mode == "resumed" else 1)
    assert len(recorded(store)) == 20


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_what_was_recorded_survives(stop, store):
    done = subprocess.run(command("run", "--store", store, SCRIPT, stop.name), capture_output=True, text=True)
    # After Ctrl-C, Python's own status is not always that of the signal once torch is loaded.
    assert done.returncode == subprocess.run([sys.executable, SCRIPT, stop.name], capture_output=True).returncode != 0
    assert recorded(store) == expected(done.stdout)
    assert len(recorded(store)) == 12


@pytest.mark.parametrize("mode", ["faulty", "plain"])
def test_a_fault_of_the_probe_or_the_store_warns_once_and_training_ends(mode, store):
    store.write_text("a file, where the store should be")
    done = cli("run", "--store", store, SCRIPT, mode)
    assert (done.stderr.count("training goes on"), len(done.stdout.splitlines())) == (1, 22)


def test_under_torchrun_only_rank_0_writes(store):
    torchrun = [BIN / "torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    subprocess.run(
        [*torchrun, "-m", "ckptdiff", "run", "--store", store, SCRIPT, "plain"], capture_output=True, check=True
    )
    alone = subprocess.run([sys.executable, SCRIPT, "plain"], capture_output=True, text=True)
    assert recorded(store) == expected(alone.stdout)
    assert rows(store, "select count(*) from stored('gradient_steps')") == [(20,)]

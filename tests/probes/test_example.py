"""The worked example says what docs/probes.md says that it does."""

import subprocess
import sys

from product import PROJECT, rows, value


def test_the_widened_layer(tmp_path):
    subprocess.run([sys.executable, PROJECT / "examples/widened_layer.py", tmp_path], check=True)
    store = tmp_path / "store"
    at_first = "select mean_grad_norm, snr from gradients where step = 0 and run = ? and name = 'proj.weight[:,36:]'"
    [(signal, agreement)] = rows(store, at_first, "held")
    assert signal > 0
    assert agreement > 5 / 256**0.5
    assert rows(store, at_first, "dead")[0][0] == 0
    gates = dict(rows(store, "select run, mean from tensors where (step, role, name) = (100, 'weight', 'gate')"))
    assert gates["held"] > 0.01
    assert gates["dead"] == 0
    held = "select sum(n_changed) from diffs where kind = 'initial' and step_b = ? and name like 'head%'"
    assert value(store, held, 20) == 0 < value(store, held, 40)
    assert rows(store, "select kind, run, name from findings where severity = 'error'") == [
        ("frozen_moved", "masked", "proj.weight")
    ]

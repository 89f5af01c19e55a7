"""A package outside the tree adds the layout and the log reader that the docs show."""

import os
import re

import numpy as np
from product import PROJECT, cli, rows
from training import write

ENTRY_POINTS = """
[ckptdiff.layouts]
mine = my_layout
absent = no_such_module
[ckptdiff.logs]
mine = my_log
"""


def test_plugins_are_used_and_their_faults_are_problems(root, store, tmp_path):
    layout, log = re.findall(r"```py\n(.*?)```", (PROJECT / "docs/plugins.md").read_text(), re.DOTALL)
    for name, text in (
        ("my_layout.py", layout),
        ("my_log.py", log),
        ("mine-1.dist-info/entry_points.txt", ENTRY_POINTS),
    ):
        write(tmp_path / "site" / name, text)
    write(tmp_path / "site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    write(root / "good/train.mylog", "5 0.25\n")
    (root / "good/5.floats").write_bytes(np.array([3, 4], "f4").tobytes())
    write(root / "good/broken.mylog", "one word too many\n")
    write(root / "bad/5.floats", "odd")
    cli("scan", root, "--store", store, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert rows(store, "select run, step, l2, loss from tensors join checkpoints using (run, step)") == [
        ("good", 5, 5, 0.25)
    ]
    problems = rows(store, "select detail from problems")
    assert sorted(re.search(r"the plugin (\w+) failed", detail)[1] for (detail,) in problems) == [
        "my_layout",
        "my_log",
        "no_such_module",
    ]

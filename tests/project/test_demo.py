"""The demo, with no Prefect server set, prints what the README shows."""

import os
import re

from product import PROJECT, cli, rows


def test_the_demo(tmp_path):
    shown = cli("demo", cwd=tmp_path, env=os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}).stdout
    related = rows(
        tmp_path / "ckptdiff-demo/store",
        "select relation, run_a, run_b from relations where relation <> 'independent' order by all",
    )
    assert related == [
        ("fork", "seed2", "seed2_resumed"),
        ("identical", "seed1", "seed1_rerun"),
        ("shared_init", "seed1", "seed1_shuffled"),
        ("shared_init", "seed1_rerun", "seed1_shuffled"),
    ]
    assert (tmp_path / "ckptdiff-demo/report.html").exists()
    # Training gives other last digits on another CPU.
    readme = (PROJECT / "README.md").read_text()
    for line in (
        line for line in shown.splitlines() if re.search("Nothing wrong|identical|fork|same start|Across|Apart", line)
    ):
        assert " ".join(re.sub(r"\d\.\d+", "", line).split()) in " ".join(re.sub(r"\d\.\d+", "", readme).split())

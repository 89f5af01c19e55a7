"""What programs may rely on, and what each part may import."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
from product import DATA, PROJECT, cli
from surface import surface

import ckptdiff
import ckptdiff.plugins
import ckptdiff.probes

HEAVY = {"torch", "prefect", "numba", "polars", "duckdb", "numpy", "pydantic", "tensorstore", "h5py", "gguf", "onnx"}
COMMAND = """
import sys
from ckptdiff.cli import main
try:
    main()
finally:
    print(*sys.modules)
"""


def test_the_public_names():
    assert {name for name in ckptdiff.__all__ if getattr(ckptdiff, name)} == {
        "CkptdiffError",
        "ScanResult",
        "Store",
        "diff",
        "open_store",
        "scan",
        "similar",
        "average",
        "effect",
        "load",
    }
    assert all(
        f"`{name}" in (PROJECT / "docs/plugins.md").read_text()
        for name in set(ckptdiff.plugins.__all__) - {"Extent", "Log", "Reader"}
    )
    assert set(ckptdiff.probes.__all__) == {
        "GradSNR",
        "branch_gradients",
        "log_scalars",
        "per_sample_gradients",
        "save_gradients_json",
    }


def test_nothing_that_the_first_release_offered_is_gone(study):
    offered, today = json.loads((DATA / "first_release.json").read_text()), surface(study.store)
    assert len(offered) > 50
    assert offered.keys() - today.keys() == set()
    # This option now takes any name, so it lists none.
    today["ckptdiff cohorts"] += [part for part in offered["ckptdiff cohorts"] if part.startswith("--metric=")]
    # No document showed the flow's options by position, so only the roots and the store keep theirs.
    for surface_of in (offered, today):
        parameters = surface_of["ckptdiff.flows.scan.scan_flow"]
        parameters[2:] = [each.split()[-1] for each in parameters[2:]]
    assert {name: gone for name, parts in offered.items() if (gone := set(parts) - set(today[name]))} == {}


def test_flows_import_nothing_that_stands_above_them():
    """The import linter does not see `flows/`, which is mapped into the package when it is installed."""
    source = "".join(path.read_text() for path in PROJECT.glob("flows/*.py"))
    imported = set(re.findall(r"^\s*(?:from|import) ckptdiff(?:\.| import )(\w+)", source, re.MULTILINE))
    assert "pipeline" in imported
    assert imported.isdisjoint({"cli", "probes", "demo", "plugins"})


@pytest.mark.parametrize(
    ("arguments", "allowed"),
    [
        (["--help"], set()),
        (["scan", DATA / "zoo/hf_sharded/runs", "--device", "cpu", "--store", "new"], {"numpy", "polars"}),
        (["sql", "select count(*) from runs"], {"duckdb"}),
        (["diff", *[DATA / "zoo/hf_sharded/runs/run_a/step5"] * 2, "--device", "cpu"], {"numpy"}),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, allowed, tmp_path):
    ckptdiff.scan(DATA / "zoo/hf_sharded/runs", tmp_path / "ckptdiff-store")
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert HEAVY & set(done.stdout.splitlines()[-1].split()) == allowed


def test_every_package_is_installed():
    listed = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(PROJECT).parts) for path in PROJECT.glob("ckptdiff/**/__init__.py")}
    assert found <= set(listed)


def test_the_list_of_commands_cuts_no_line_short():
    assert [line for line in cli("--help").stdout.splitlines() if line.endswith("...") and "Usage" not in line] == []

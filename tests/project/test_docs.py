"""The commands and queries that the docs show are run, in order, on trained runs."""

import os
import re
import subprocess
import sys

import pytest
from product import BIN, PROJECT, rows
from training import train

import ckptdiff
from ckptdiff.views.definitions import rules
from tools.write_docs import pages

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def blocks(page, *languages):
    return [found for found in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL) if found[0] in languages]


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    for path in study.root.rglob("*.pt"):
        (folder / "runs" / path.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / "runs" / path.parent.name / path.name.replace("ckpt", "step")).write_bytes(path.read_bytes())
    for lr in (1e-3, 1e-2):
        for seed in (4, 5, 6):
            train(folder / "sweep" / f"lr{lr}_seed{seed}", seed, lr=lr, config={"lr": lr})
    (folder / "cohorts.csv").write_text("run,cohort\nseed1,all\n")
    (folder / "evals.csv").write_text("run,step,accuracy\nseed1,20,0.5\nseed1,40,0.6\n")
    (folder / "examples").symlink_to(PROJECT / "examples")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name)
def test_the_commands_run(page, folder, tmp_path):
    for entry in folder.iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    run_before = set()
    for language, code in blocks(page, "sh", "python", "toml"):
        if language == "toml":
            (tmp_path / "study.toml").write_text(code)
        for part in {"sh": code.splitlines(), "python": [code]}.get(language, ()):
            if part in run_before:  # each section of the guide begins with a scan
                continue
            run_before.add(part)
            runner = ["bash", "-c"] if language == "sh" else [sys.executable, "-c"]
            done = subprocess.run([*runner, part], cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert (done.returncode, "Traceback" in done.stderr) == (part.startswith("ckptdiff diff"), False), (
                part,
                done.stderr,
            )
            assert not part.startswith("ckptdiff sql") or len(done.stdout.splitlines()) > 1, part


def test_every_query_has_an_answer(folder, store):
    ckptdiff.scan(
        [folder / "runs", folder / "sweep"], store, slices=["head.weight[:, 4:]", "head.weight[:, :4]"], spectra=True
    )
    queries = blocks(PROJECT / "docs/queries.md", "sql")
    assert len(queries) >= 15
    queries += blocks(PROJECT / "docs/findings.md", "sql")
    assert [query for _, query in queries if not rows(store, query)] == []


def test_every_kind_of_finding_is_explained():
    assert set(re.findall(r"^\| `(\w+)`", (PROJECT / "docs/findings.md").read_text(), re.MULTILINE)) == rules().keys()


def test_the_generated_pages_are_current():
    assert [path.name for path, text in pages().items() if text != path.read_text()] == [], "run `make docs`"


@pytest.mark.parametrize("page", sorted({*PAGES, *PROJECT.glob("*.md")}), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(file, heading):
        target = page.parent / file if file else page
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if heading else ()
        return target.exists() and heading in (
            "",
            *(re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles),
        )

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(*link)] == []

"""`check` as a team's nightly job: what it accepts, its users' rules, and what it says that it did not check."""

import json
import shutil

import pytest
from product import cli, rows
from training import train, write

import ckptdiff
from ckptdiff.answers.diagnosis import Policy, diagnose
from ckptdiff.derive.session import session
from ckptdiff.render.summary import colour_of

LAST_DRIFT = "select run, max(step) as step, 'It drifted.' as message from drift group by run"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """`a` and `b:1` were reset before step 30, and `single` has one checkpoint."""
    root = tmp_path_factory.mktemp("faulty") / "runs"
    for seed, run in enumerate(("a", "b:1"), 1):
        train(root / run, seed, fault=lambda t: t.step == 26 and t.optimizer.state.clear())
    train(root / "single", 3, saves=(40,))
    return ckptdiff.scan(root, root.with_name("store")).store


def diagnosis(store, *accept, rules=None):
    with session(store) as opened:
        return diagnose(opened, Policy.read(accept, rules and str(rules)))


@pytest.mark.parametrize(
    ("accept", "accepted"),
    [
        ("Optimizer-Reset", ["a", "b:1"]),
        ("optimizer_reset:b:1", ["b:1"]),
        ("optimizer_reset:a:30", ["a"]),
        ("optimizer_reset:a:40", []),
        ("update_spike:a", []),
    ],
)
def test_accept_takes_a_kind_a_run_and_a_step(accept, accepted, faulty, caplog):
    found = diagnosis(faulty, accept)
    assert [row.run for row in found.rows if row.is_accepted] == accepted
    assert (len(found.rows), found.fails("warning")) == (2, len(accepted) < 2)
    assert ("matches no finding" in caplog.text) == (not accepted)


def test_an_accepted_finding_passes_and_stays_visible(faulty, tmp_path):
    config = write(tmp_path / "c.toml", "[check]\naccept = ['optimizer_reset:a', 'optimizer_reset:b:1:30']")
    shown = cli("check", "--store", faulty, "--config", config).stdout
    assert shown.startswith("Passed: 2 accepted warnings in 11 checkpoints.")
    assert "accepted warning: optimizer_reset in a, step 30" in shown
    done = cli("check", "--store", faulty, "--accept", "optimizer_reset:a", "--format", "json", status=1)
    assert [(row["run"], row["is_accepted"]) for row in json.loads(done.stdout)] == [("b:1", False), ("a", True)]
    assert "checks ran" in done.stderr
    assert "nearest: optimizer_reset" in cli("check", "--store", faulty, "--accept", "optimiser_reset", status=2).stderr


def test_a_users_rules_are_findings_like_any_other(faulty, tmp_path):
    write(tmp_path / "drifted.SQL", f"\ufeff-- A comment.\r\n{LAST_DRIFT};\r\n\r\n")
    write(tmp_path / "more/b.sql", "select 'short' as kind, 'Error' as Severity, 'single' as run, null as message")
    found = diagnosis(faulty, "drifted:a", "short", rules=tmp_path)
    assert [(f.label, f.kind, f.where) for f in found.findings if f.kind != "optimizer_reset"] == [
        ("warning", "drifted", "b:1, step 40"),
        ("accepted error", "short", "single"),
        ("accepted warning", "drifted", "a, step 40"),
    ]
    shown = cli("check", "--store", faulty, "--rules", tmp_path, "--fail-on", "error", status=1).stdout
    assert "2 rules of your own" in shown


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("selec 1", "syntax error"),
        ("", "one select"),
        (f"{LAST_DRIFT}; {LAST_DRIFT}", "one select"),
        ("drop table each_finding", "one select"),
        ("from drifts", "nearest views: drift"),
        ("select run from runs", "no column message"),
        ("select run, 'x' as message, 'note' as severty from runs", "no column severty"),
        ("select run, 'x' as message, 'fatal' as severity from runs", "fatal is no severity"),
        ("select run, 'x' as message, 1.5 as step from runs", "no integer"),
        ("select run, run::int as message from runs", "Conversion Error"),
        ("select 'a' as run, 'x' as message from range(10_000_000_000)", "over 10,000 rows"),
    ],
)
def test_a_broken_rule_is_an_error_that_names_its_file(query, words, faulty, tmp_path):
    write(tmp_path / "mine.sql", query)
    with pytest.raises(ckptdiff.CkptdiffError, match=f"(?s)mine.sql: .*{words}"):
        diagnosis(faulty, rules=tmp_path)


def test_a_folder_without_rules_is_refused(faulty, tmp_path):
    assert "holds no .sql file" in cli("check", "--store", faulty, "--rules", tmp_path, status=2).stderr
    assert "is no folder" in cli("check", "--store", faulty, "--rules", tmp_path / "x", status=2).stderr


def test_coverage_says_what_each_rule_lacked(faulty):
    assert rows(faulty, "select run, reason from coverage where kind = 'optimizer_reset' order by run") == [
        ("a", None),
        ("b:1", None),
        ("single", "needs two checkpoints with an optimizer that counts its steps"),
    ]
    shown = " ".join(cli("check", "--store", faulty, status=1).stdout.split())
    [(n_ran, n_kinds)] = rows(
        faulty, "select count(distinct kind) filter (is_checked), count(distinct kind) from coverage"
    )
    assert f"{n_ran} of {n_kinds} checks ran" in shown
    assert "optimizer_reset" in shown.partition("What the rest need")[2]
    shown = " ".join(ckptdiff.open_store(faulty).findings().coverage.details())
    assert "counter_stalled, optimizer_reset in single: two checkpoints with an optimizer" in shown
    assert "frozen_moved: --frozen" in shown
    assert "Signs of an optimizer reset show in 2 runs." in cli("summary", "--store", faulty).stdout


def test_one_checkpoint_shows_no_reset(study, root, store):
    shutil.copytree(study.root / "seed1", root / "a", ignore=shutil.ignore_patterns("ckpt[0123]*"))
    ckptdiff.scan(root, store)
    assert "Optimizer resets were not checked" in cli("summary", "--store", store).stdout


@pytest.mark.parametrize("only", [(), "head"])
def test_nothing_is_called_fine_while_something_was_left_out(only, study, root, store):
    shutil.copytree(study.root / "seed1", root / "a")
    if not only:
        (root / "a/ckpt30.pt").write_bytes((root / "a/ckpt40.pt").read_bytes()[:2000])
    ckptdiff.scan(root, store, only=only)
    found = diagnosis(store)
    for verdict in (found.verdict, found.outcome("warning")):
        assert verdict.startswith("Incomplete: ")
        assert verdict.endswith("5 checkpoints scanned with --only." if only else "1 problem.")
    assert colour_of(found) == "yellow"

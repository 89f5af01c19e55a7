"""The flow against a real Prefect server, and on a real Dask cluster."""

import json
import math
import os
import re
import subprocess
import sys
import urllib.request

import pytest
from product import BIN, PROJECT, assert_equals_a_clean_scan, cli, command, free_port, rows, wait_for
from training import grid, save, train, weights, write

import ckptdiff

# Runs the real command, with reads of one file failing so many times, or with one unit raising.
FAILING = """
import errno, os, sys
from ckptdiff import cli
from ckptdiff.formats.files import Reader
from ckptdiff.measure import workers

left, preadv, measure = [int(sys.argv.pop(1))], os.preadv, workers.measure_unit

def flaky(descriptor, buffers, offset):
    if left[0] > 0 and len(buffers[0]) == 960 and os.readlink(f"/proc/self/fd/{descriptor}").endswith("run1/step2.pt"):
        left[0] -= 1
        raise OSError(errno.EIO, "Input/output error")
    return preadv(descriptor, buffers, offset)

def crashing(unit, *rest):
    return 1 / 0 if left[0] < 0 and unit.job.members[0].id.run == "other" else measure(unit, *rest)

os.preadv, workers.measure_unit, Reader.descriptors = flaky, crashing, lambda *_: None
cli.main()
"""
# Runs the real command, with each event queued and then lost, as when a proxy lets no websocket through.
LOSING_EVENTS = """
from ckptdiff import cli
from ckptdiff.flows import announce
from prefect.events.worker import EventsWorker

EventsWorker.send, announce.PATIENCE = lambda *_: None, 1
cli.main()
"""


@pytest.fixture
def api(prefect_api, monkeypatch):
    for name, setting in prefect_api.items():
        monkeypatch.setenv(name, setting)

    def ask(path, **body):
        request = urllib.request.Request(
            f"{prefect_api['PREFECT_API_URL']}/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        return json.load(urllib.request.urlopen(request))

    return ask


def flow_runs(api, store):
    return [
        run for run in api("flow_runs/filter", sort="START_TIME_ASC") if run["parameters"].get("store") == str(store)
    ]


def task_runs(api, run):
    return api("task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})


def events_of(api, run):
    return api("events/filter", filter={"resource": {"id": [f"ckptdiff.run.{run}"]}})["events"]


def test_a_flow_run_has_a_task_for_each_unit_an_artifact_and_each_event_once(api, root, store):
    train(root / "healthy")
    train(root / "announced", fault=lambda t: t.step == 30 and t.model.head.weight.grad.fill_(math.nan))
    for _ in range(2):
        cli("flow", "run", root, "--store", store, "--unit-mb", 0.001)
    assert_equals_a_clean_scan(store, root)
    first, second = flow_runs(api, store)
    assert (first["state_type"], second["state_type"]) == ("COMPLETED", "COMPLETED")
    wait_for(lambda: len(task_runs(api, first)) == 14)  # at this size, one for each parameter
    assert task_runs(api, second) == []
    [artifact] = api("artifacts/filter", artifacts={"flow_run_id": {"any_": [second["id"]]}})
    assert artifact["data"].split() == cli("summary", "--store", store).stdout.split()
    [event] = events_of(api, "announced")
    assert (event["event"], event["payload"]["step"]) == ("ckptdiff.finding.non_finite", 30)


def test_a_lost_event_is_sent_again_and_a_nightly_job_can_fail_accept_and_report(api, root, store, tmp_path):
    train(root / "nightly", fault=lambda t: t.step == 26 and t.optimizer.state.clear())
    write(tmp_path / "rules/short.sql", "select run, 'It is short.' as message from runs where last_step < 99")
    config = write(tmp_path / "c.toml", "[check]\naccept = 'optimizer_reset'\nrules = 'rules'\nfail_on = 'note'")
    arguments = ("flow", "run", root, "--store", store, "--config", config)
    lost = subprocess.run([sys.executable, "-c", LOSING_EVENTS, *arguments], capture_output=True, text=True)
    assert (lost.returncode, "announces them again" in lost.stderr, events_of(api, "nightly")) == (2, True, [])

    verdict = "Failed: 1 warning, 1 accepted warning in 5 checkpoints."
    assert verdict in cli(*arguments, "--fail-on", "warning", "--report", tmp_path / "r.html", status=1).stdout
    assert [event["event"] for event in events_of(api, "nightly")] == ["ckptdiff.finding.short"]
    assert "accepted warning: optimizer_reset" in (tmp_path / "r.html").read_text()
    _, run = flow_runs(api, store)
    assert run["state_type"] == "FAILED"
    logs = wait_for(lambda: api("logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}, "level": {"le_": 20}}))
    assert any(log["message"].startswith(verdict) for log in logs)


@pytest.mark.parametrize(("failures", "lost", "cause"), [(1, 0, None), (99, 1, "read_error"), (-1, 1, "unit_failed")])
def test_a_read_error_is_retried_and_a_failed_unit_fails_the_flow_but_not_the_rest(
    failures, lost, cause, api, root, store
):
    grid(root)
    save(root / "other/step1.pt", weights(another=(2, 2)))
    done = subprocess.run(
        [sys.executable, "-c", FAILING, str(failures), "flow", "run", root, "--store", store],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2 * lost, False), done.stderr
    [run] = flow_runs(api, store)
    assert run["state_type"] == ("FAILED" if lost else "COMPLETED")
    assert rows(store, "select count(*) from checkpoints") == [(7 - lost,)]
    assert rows(store, "select cause from problems where cause <> 'different_architecture'") == [(cause,)] * lost
    if failures == 1:
        wait_for(lambda: sorted(task["run_count"] for task in task_runs(api, run)) == [1, 2])
    assert ckptdiff.scan(root, store).n_measured == lost
    assert_equals_a_clean_scan(store, root)


def test_a_schedule_measures_only_what_is_new_and_never_piles_up(api, running, root, store):
    grid(root, steps=(1, 2))

    def completed():
        return [run for run in flow_runs(api, store) if run["state_type"] == "COMPLETED"]

    # The sixth field counts seconds.
    schedule = ("--cron", "* * * * * */10", "--timezone", "asia/tokyo")
    with running(*command("flow", "serve", root, "--store", store, *schedule, "--name", "test")):
        wait_for(completed, 60)
        before = json.loads((store / "ckptdiff.json").read_text())["tables"]["tensors"]
        grid(root, runs=1, steps=(3,))
        wait_for(lambda: rows(store, "select count(*) from checkpoints") == [(5,)] and len(completed()) > 1, 60)
    manifest = json.loads((store / "ckptdiff.json").read_text())
    assert [manifest["rows"][name] for name in manifest["tables"]["tensors"] if name not in before] == [3]
    [deployment] = api("deployments/filter", deployments={"name": {"any_": ["test"]}})
    assert (
        deployment["global_concurrency_limit"]["limit"],
        deployment["concurrency_options"]["collision_strategy"],
    ) == (1, "CANCEL_NEW")
    assert deployment["schedules"][0]["schedule"]["timezone"] == "Asia/Tokyo"
    assert_equals_a_clean_scan(store, root)


def test_prefect_yaml_deploys_with_a_typed_form(api, tmp_path):
    api("work_pools/", name="ckptdiff", type="process")
    deploy = [BIN / "prefect", "--no-prompt", "deploy", "--name", "nightly", "--prefect-file", PROJECT / "prefect.yaml"]
    subprocess.run(deploy, cwd=tmp_path, check=True, capture_output=True)
    [deployment] = api("deployments/filter", deployments={"name": {"any_": ["nightly"]}})
    fields = deployment["parameter_openapi_schema"]["properties"]
    assert all(field["description"] for field in fields.values())
    assert (fields["roots"]["type"], fields["spectra"]["type"]) == ("array", "boolean")
    flags = set(re.findall(r"--([\w-]+)", cli("flow", "run", "--help").stdout)) - {"config", "help"}
    flags.add("measure")  # which the help leaves out, since each measure has a flag of its own
    spelt = {"slice": "slices", "measure": "measures", "set": "thresholds"}
    assert {spelt.get(flag, flag.replace("-", "_")) for flag in flags} == fields.keys() - {"roots"}


def test_on_dask_with_a_worker_killed_halfway(api, running, root, store):
    grid(root, **{f"layer{i:02}.weight": (300, 300) for i in range(24)})
    address = f"tcp://127.0.0.1:{free_port()}"
    scheduler = (
        BIN / "dask",
        "scheduler",
        "--host",
        "127.0.0.1",
        "--port",
        address.rpartition(":")[2],
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    )
    worker = (
        BIN / "dask",
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--nthreads",
        2,
        "--no-nanny",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--resources",
        "GPU=1",
    )
    with running(*scheduler), running(*worker) as doomed, running(*worker):
        from distributed import Client

        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, 60)
            with running(
                *command("flow", "run", root, "--store", store, "--dask", address, "--unit-mb", 1), stderr=None
            ) as scan:
                wait_for(lambda: len(list(store.glob("pending/*.zip"))) >= 6, 60)
                claims = client.run_on_scheduler(
                    lambda dask_scheduler: [t.resource_restrictions for t in dask_scheduler.tasks.values()]
                )
                doomed.kill()
                assert scan.wait(120) == 0
            write(store.with_name("mine.py"), "import os; score = lambda weights: {'pid': os.getpid()}")
            more = ("--similarity", "--spectra", "--evaluate", f"{store.with_name('mine.py')}:score")
            cli("flow", "run", root, "--store", store, "--dask", address, *more)
            [pid] = client.run(os.getpid).values()
            assert len(client.scheduler_info()["workers"]) == 1
    assert {"GPU": 1} in claims
    assert_equals_a_clean_scan(store, root)
    assert rows(store, "select count(*), count(cka), count(distinct step) from similarity") == [(3 * 25, 3 * 25, 3)]
    assert rows(store, "select value, count(*) from metrics where name = 'pid' group by all") == [(pid, 6)]
    assert rows(store, "select count(*) from spectra") == [(24 * (6 + 4),)]


def test_what_is_missing_for_a_flow_is_said(api, root, store):
    grid(root)
    assert "no cron expression" in cli("flow", "serve", root, "--cron", "nightly", status=2).stderr
    assert "Europe/Berlin" in cli("flow", "serve", root, "--cron", "0 3 * * *", "--timezone", "Berlin", status=2).stderr
    assert "must end in .html" in cli("flow", "run", root, "--report", "report.pdf", status=2).stderr
    nowhere = os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}
    assert "prefect server start" in cli("flow", "serve", root, "--cron", "0 3 * * *", env=nowhere, status=2).stderr
    assert "matches no tensor" in cli("flow", "run", root, "--store", store, "--only", "nothing", status=2).stderr

"""The CUDA path's own logic, as far as it can be tested without a GPU."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from training import save, weights

from ckptdiff.discover.walk import one_source
from ckptdiff.formats.checkpoint import Naming
from ckptdiff.kernels import devices, parity
from ckptdiff.kernels.cpu.backend import CpuBackend
from ckptdiff.kernels.cuda import staging
from ckptdiff.measure import gpu_check
from ckptdiff.measure.opening import IndexCache
from ckptdiff.measure.stream import Streamer
from ckptdiff.measure.unit import measure_unit
from ckptdiff.records import CheckpointId, Job, Member, Pair, Unit


# Beside the installed Triton, the oldest that is allowed and the newest.
@pytest.fixture(
    scope="module", params=[None, *(pytest.param(each, marks=pytest.mark.slow) for each in ("triton==3.6.0", "triton"))]
)
def machine_code(request, tmp_path_factory):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path_factory.mktemp("triton"))}
    if request.param:
        environment["PYTHONPATH"] = folder = str(tmp_path_factory.mktemp("other"))
        subprocess.check_call([sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, request.param])

    def compiled(arguments):
        command = [sys.executable, Path(__file__).with_name("compile_ahead.py"), *arguments.split()]
        return json.loads(subprocess.check_output(command, env=environment))

    with ThreadPoolExecutor() as pool:
        return [kernel for kernels in pool.map(compiled, ["80 2 64", "90 16 256"]) for kernel in kernels]


def test_nothing_spills_on_sm_80_or_sm_90(machine_code):
    assert [kernel["target"] for kernel in machine_code] == ["80"] * 5 + ["90"] * 5
    assert {(kernel["stack"], kernel["local"]) for kernel in machine_code} == {(0, 0)}


def test_each_element_is_loaded_once_and_in_vectors(machine_code):
    for kernel in (each for each in machine_code if "height" in each):
        loads = {name: n for name, n in kernel["instructions"].items() if name.startswith("ld.global.v")}
        # A thread has 4 float64, or 16 elements of each of float32, bf16, float16 and bytes, in vectors of 16 bytes.
        assert loads == ({"ld.global.v2.b64": 2} if kernel["is_wide"] else {"ld.global.v4.b32": 4 + 2 + 2 + 1})


def test_the_sums_are_float32_and_nothing_is_flushed_or_summed_twice(machine_code):
    for kernel in (each for each in machine_code if each.get("is_wide") is False):
        instructions = kernel["instructions"]
        assert instructions["add.f32"] >= 80 and "add.f64" not in instructions  # the fewest, with Triton 3.7
        assert not [name for name in instructions if "ftz" in name or "approx" in name]
        # A sum that the compiler repeats in another order could differ in its last bit.
        assert kernel["reductions"][0] == kernel["reductions"][1] > 0


def test_a_buffer_is_not_refilled_before_its_copy_has_left(monkeypatch):
    stage, marks, waited = staging.Stage(torch.device("cpu")), iter(range(9)), []
    monkeypatch.setattr(stage, "mark", lambda: SimpleNamespace(synchronize=partial(waited.append, next(marks))))
    filled = []
    for chunk in range(4):
        buffer = stage.free_buffer()
        filled.append((buffer.data_ptr(), list(waited)))
        buffer[:8] = chunk
        stage.send(8)
        assert stage.on_device.chunk[:8].tolist() == [chunk] * 8
    assert [before for _, before in filled] == [[], [], [0], [0, 1]]
    assert filled[0][0] == filled[2][0] != filled[1][0] == filled[3][0]


def test_a_stage_selects_its_device_first_and_keeps_its_stream(monkeypatch):
    calls = []
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: calls.append(str(device)))
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: calls.append("new") or f"stream of {device}")
    monkeypatch.setattr(torch.cuda, "set_stream", calls.append)
    stage = staging.Stage(torch.device("cuda:1"))
    stage.enter()
    stage.release()
    stage.enter()
    assert calls == ["cuda:1", "new", "stream of cuda:1", "cuda:1", "stream of cuda:1"]


def held(backend):
    """The bytes of each stage's memory on the device."""
    memories = filter(None, (vars(stage).get("on_device") for stage in backend._stages))
    return [memory.chunk.nbytes + memory.sums.nbytes + memory.signs.nbytes for memory in memories]


def test_any_number_of_threads_stay_within_the_memory_bound_and_it_is_given_back(triton_backend):
    groups = [[(parity.F32, np.ones(5, "f4"))]]
    batch = parity.batch_of(groups, 4096)
    with ThreadPoolExecutor(20) as pool:
        sums = pool.map(lambda _: parity.measure(triton_backend, batch, groups).spans[0, 1], range(20))
        assert list(sums) == [5] * 20
    assert 0 < sum(held(triton_backend)) <= 8 * max(held(triton_backend)) < 800 << 20
    devices.fall_back("auto", triton_backend, "out of memory")
    assert held(triton_backend) == []


def test_a_unit_on_triton_is_read_by_compiled_code_and_has_the_cpus_totals(triton_backend, root, monkeypatch):
    shapes = {"big": (300, 250), **{f"small{i}": (i, 7) for i in range(12)}}
    sources = [one_source(str(save(root / f"{seed}.pt", weights(seed, **shapes)))) for seed in (1, 2)]
    members = tuple(Member(CheckpointId(str(i), 0), "", source, Naming(), True) for i, source in enumerate(sources))
    unit = Unit(Job(members, (Pair("cross_run", members[0].id, members[1].id),), ("*",)))
    monkeypatch.setattr(triton_backend, "chunk_bytes", 1 << 18)
    monkeypatch.setattr(Streamer, "_run_through_python", None)
    got, want = (
        measure_unit(unit, backend, IndexCache(), threads=2).tables for backend in (triton_backend, CpuBackend())
    )
    assert got["cells"]["digest"].tolist() == want["cells"]["digest"].tolist()
    for table, column in (("cells", "sq"), ("cells", "centred_sq"), ("links", "sq"), ("links", "n_changed")):
        np.testing.assert_allclose(got[table][column], want[table][column], rtol=1e-6)
    np.testing.assert_allclose(got["sketches"]["sums"], want["sketches"]["sums"], atol=1e-12)


def test_a_sound_gpu_passes_its_self_check(triton_backend):
    assert devices.checked(triton_backend, CpuBackend()) is triton_backend


def test_the_bare_host_check_reports_parity_and_both_figures(triton_backend, faulty_gpu, tmp_path):
    assert "passed" in gpu_check.parity_line(triton_backend, [2])
    assert "FAILED" in gpu_check.parity_line(faulty_gpu, [2, 64])
    with ThreadPoolExecutor(1) as thread:
        assert "% of the memory's" in thread.submit(gpu_check.kernel_line, triton_backend.name, 4096, 1).result()
    assert 2 * 4 * gpu_check.KERNEL_ELEMENTS < staging.CHUNK_BYTES - 4096  # with room for the tables
    assert "% of the slower" in gpu_check.scan_line(CpuBackend(), tmp_path, 4096)

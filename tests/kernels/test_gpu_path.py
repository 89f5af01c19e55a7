"""The CUDA path's own logic, as far as it can be tested without a GPU."""

import logging
import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from ckptdiff.errors import CkptdiffError
from ckptdiff.kernels import devices
from ckptdiff.kernels.cpu.backend import CpuBackend

COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from ckptdiff.kernels.cuda import backend, kernel

types = dict(data="*u8", byte_values="*fp32", signs="*i8", start="i64", done="i64", chunk="i64")
types |= dict.fromkeys(("spans", "lengths", "pairs", "adams"), "*i64")
types |= dict.fromkeys(("rows", "sketches", "epsilons"), "*fp64")
for function in (kernel.measure_spans, kernel.measure_pairs, kernel.measure_adams):
    for capability in (80, 90):
        source = ASTSource(function, {name: types[name] for name in function.arg_names})
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": backend.WARPS})
        assert f"sm_{capability}" in compiled.asm["ptx"] and "sqrt.approx" not in compiled.asm["ptx"]
        print(len(compiled.asm["cubin"]) > 0)
"""


def test_every_kernel_compiles_for_sm_80_and_sm_90(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 6, done.stderr


def test_a_buffer_is_not_refilled_before_its_copy_has_left(monkeypatch):
    from ckptdiff.kernels.cuda.staging import Stage

    stage, marks, waited = Stage(torch.device("cpu")), iter(range(9)), []
    monkeypatch.setattr(stage, "mark", lambda: SimpleNamespace(synchronize=partial(waited.append, next(marks))))
    filled = []
    for chunk in range(4):
        slot = stage.free_slot(8)
        filled.append((slot.host.data_ptr(), list(waited)))
        slot.host[:] = chunk
        assert stage.send(8).tolist() == [chunk] * 8
    assert [before for _, before in filled] == [[], [], [0], [0, 1]]
    assert filled[0][0] == filled[2][0] != filled[1][0] == filled[3][0]


def test_a_unit_on_triton_has_the_cpus_totals_and_one_transfer_back(triton_backend, root, monkeypatch):
    import numpy as np
    from training import save, weights

    from ckptdiff.discover.walk import one_source
    from ckptdiff.formats.checkpoint import Naming
    from ckptdiff.measure.opening import IndexCache
    from ckptdiff.measure.unit import measure_unit
    from ckptdiff.records import CheckpointId, Job, Member, Pair, Unit

    shapes = {"big": (300, 500), **{f"small{i}": (i, 7) for i in range(12)}}
    sources = [one_source(str(save(root / f"{seed}.pt", weights(seed, **shapes)))) for seed in (1, 2)]
    members = tuple(Member(CheckpointId(str(i), 0), "", source, Naming(), True) for i, source in enumerate(sources))
    unit = Unit(Job(members, (Pair("cross_run", members[0].id, members[1].id),), ("*",)))
    collected, collect = [], triton_backend.collect
    monkeypatch.setattr(triton_backend, "collect", lambda handles: collected.append(len(handles)) or collect(handles))
    monkeypatch.setattr(triton_backend, "chunk_bytes", 1 << 18)
    got, want = (
        measure_unit(unit, backend, IndexCache(), threads=2).tables for backend in (triton_backend, CpuBackend())
    )
    assert collected == [2]  # the large tensor, and all the small ones together
    assert got["cells"]["digest"].tolist() == want["cells"]["digest"].tolist()
    for table, column in (("cells", "sq"), ("cells", "centred_sq"), ("links", "sq"), ("links", "n_changed")):
        np.testing.assert_allclose(got[table][column], want[table][column], rtol=1e-6)
    np.testing.assert_allclose(got["sketches"]["sums"], want["sketches"]["sums"], atol=1e-12)


def test_a_sound_gpu_passes_its_self_check(triton_backend):
    assert devices.checked(triton_backend, CpuBackend()) is triton_backend


class Faulty(CpuBackend):
    name = "cuda:0"

    def collect(self, handles):
        handles[0].pairs[0] *= 1.001
        return list(handles)


@pytest.fixture(params=["failed its self-check", "is full"])
def bad_gpu(request, monkeypatch):
    monkeypatch.setattr(devices, "has_driver", lambda: True)
    monkeypatch.setattr(devices, "gpu_names", lambda _: ["cuda:0"])
    if request.param == "is full":
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1 << 20, 80 << 30))
    else:
        monkeypatch.setattr(devices, "open_gpu", lambda _: Faulty())
    return request.param


def test_auto_warns_and_takes_the_cpu(bad_gpu, caplog):
    with caplog.at_level(logging.WARNING):
        [chosen] = devices.backends.__wrapped__("auto")
    assert chosen.name == "cpu"
    assert bad_gpu in caplog.text


def test_cuda_refuses(bad_gpu):
    with pytest.raises(CkptdiffError, match=bad_gpu):
        devices.backends.__wrapped__("cuda")


def test_the_bare_host_check_reports_parity_and_both_figures(triton_backend, tmp_path):
    from ckptdiff.measure import gpu_check

    assert "passed" in gpu_check.parity_line(triton_backend)
    assert "FAILED" in gpu_check.parity_line(Faulty())
    assert "% of the memory's" in gpu_check.kernel_line(triton_backend.name, 4096)
    assert "% of the slower" in gpu_check.scan_line(CpuBackend(), tmp_path, 4096)

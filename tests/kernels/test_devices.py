"""Which back end a job gets."""

import logging
from queue import SimpleQueue
from types import SimpleNamespace

import pytest
import torch

from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.index import as_problem
from ckptdiff.kernels import devices
from ckptdiff.kernels.cpu import build
from ckptdiff.kernels.devices import Choice, Demand
from ckptdiff.kernels.plain import PlainBackend
from ckptdiff.measure.workers import Devices


@pytest.fixture
def with_a_driver(monkeypatch):
    monkeypatch.setattr(devices, "driver", object)
    monkeypatch.setattr(devices, "has_driver", lambda: True)
    monkeypatch.setattr(devices, "gpu_names", lambda _: ["cuda:0"])


@pytest.fixture(params=["failed its self-check", "is full", "Triton 3.5.1 is too old"])
def bad_gpu(request, monkeypatch, with_a_driver, faulty_gpu):
    if request.param == "is full":
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1 << 20, 80 << 30))
    elif "too old" in request.param:
        monkeypatch.setattr("triton.__version__", "3.5.1")
    else:
        monkeypatch.setattr(devices, "open_gpu", lambda _: faulty_gpu)
    return request.param


def test_auto_warns_and_takes_the_cpu(bad_gpu, caplog):
    with caplog.at_level(logging.WARNING):
        [chosen] = devices.backends.__wrapped__("auto")
    assert chosen.name == "cpu"
    assert bad_gpu in caplog.text


def test_cuda_refuses(bad_gpu):
    with pytest.raises(CkptdiffError, match=bad_gpu):
        devices.backends.__wrapped__("cuda")


@pytest.mark.parametrize(
    ("cores", "device", "demand", "chosen", "reason"),
    [
        (2, "auto", Demand(30 * 10**9), "cpu", "unlikely"),  # measured: the GPU saves 1.9 s, and takes 5.5 s to start
        (2, "auto", Demand(300 * 10**9), "auto", "is likely"),
        (16, "auto", Demand(10**13), "cpu", "unlikely"),  # measured: 16 cores are faster than a GPU's 8 readers
        (16, "auto", Demand(10**7, has_matrices=True), "cpu", "unlikely"),
        (16, "auto", Demand(10**10, has_matrices=True), "auto", "is likely"),
        (16, "cuda:1", Demand(1), "cuda:1", "--device cuda:1"),
        (2, "cpu", Demand(10**12), "cpu", "--device cpu"),
    ],
)
def test_auto_takes_a_gpu_only_where_it_repays(with_a_driver, monkeypatch, cores, device, demand, chosen, reason):
    monkeypatch.setattr(devices, "n_cores", lambda: cores)
    assert devices.choose(device, demand).device == chosen
    assert reason in devices.choose(device, demand).reason


@pytest.mark.parametrize("nbytes", [1, 10**15])
def test_without_a_driver_the_reason_says_so(nbytes, monkeypatch):
    monkeypatch.setattr(devices, "driver", lambda: None)
    monkeypatch.setattr(devices, "has_driver", lambda: False)
    assert devices.choose("auto", Demand(nbytes)) == ("cpu", "there is no GPU with an NVIDIA driver")


@pytest.mark.parametrize(("n_units", "expected"), [(1, ["cuda:0"]), (5, ["cuda:0", "cuda:1"])])
def test_one_unit_of_work_opens_one_gpu(n_units, expected, monkeypatch):
    opened = []
    monkeypatch.setattr(devices, "gpu_names", lambda _: ["cuda:0", "cuda:1"])
    monkeypatch.setattr(devices, "open_gpu", lambda name: opened.append(name) or PlainBackend())
    monkeypatch.setattr(devices, "backends", devices.backends.__wrapped__)
    devices.backends_for("auto", Demand(10**12, n_units=n_units))
    assert opened == expected


@pytest.mark.parametrize("device", ["auto", "cuda"])
@pytest.mark.parametrize(
    "fault",
    [
        "CUDA out of memory",
        "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`",
        "cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnXsyevd`",
    ],
)
def test_a_gpu_that_fails_is_emptied_and_given_up_and_no_checkpoint_is_blamed(device, fault, caplog):
    released, free = [], SimpleQueue()
    free.put(SimpleNamespace(name="cuda:0", release=lambda: released.append(True)))
    pool = Devices(Choice(device, ""), free, 1)

    def work(backend):
        with as_problem():
            if backend.name != "cpu":
                raise RuntimeError(fault)
        return "done"

    if device == "auto":
        assert [pool.lend(work), pool.lend(work)] == ["done", "done"]
        assert caplog.text.count(f"cuda:0 failed ({fault})") == 1
    else:
        with pytest.raises(CkptdiffError, match="cuda:0 failed"):
            pool.lend(work)
    assert released == [True]


def test_if_the_kernel_cannot_be_built_numpy_takes_over_with_a_warning(monkeypatch, tmp_path, caplog):
    def broken(_):
        raise AttributeError("module 'numba.core' has no attribute 'cgutils'")

    monkeypatch.setenv("CKPTDIFF_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(build, "load", build.load.__wrapped__)
    monkeypatch.setattr(build, "kernel_ir", broken)
    with caplog.at_level(logging.WARNING):
        assert isinstance(devices.cpu_backend.__wrapped__(), PlainBackend)
    assert caplog.text.count("cannot be built (AttributeError: module 'numba.core'") == 1

"""From `--device` to back ends that are known to work."""

import ctypes
import gc
import logging
import os
import re
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ckptdiff.errors import CkptdiffError
from ckptdiff.kernels.batch import MOST_GPU_READERS, Backend

log = logging.getLogger(__name__)

NEEDED_GPU_BYTES = 1536 << 20  # 88 MB for each of at most eight stages, and room for the kernels' code
OLDEST_TRITON = (3, 6)  # earlier ones take tiny numbers for 0 in roots and quotients, and before 3.3 lack tl.gather
MOST_THREADS = 1024
# Measured beside an H100: see docs/performance.md. A GPU's threads only read and hash, and they are what limits it.
SECONDS_TO_START_A_GPU = 5.5
BYTES_A_SECOND_FOR_A_CORE, BYTES_A_SECOND_FOR_A_GPU_READER = 2.6e9, 3.9e9
REPAYING_MATRIX_BYTES_FOR_A_CORE = 100e6
REPAYING_BYTES_FOR_COMPILING = 256 << 20  # numpy takes a second or two for these, and compiling twenty


def check_spelling(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise CkptdiffError(f"--device {device} is not a device. Use auto, cpu, cuda or cuda:N.")


def check_threads(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise CkptdiffError(f"--threads {threads} is out of range. Give a number from 1 to {MOST_THREADS}.")


def n_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Demand(NamedTuple):
    nbytes: int
    has_matrices: bool = False  # whole-matrix measures
    n_units: int = 1


class Choice(NamedTuple):
    device: str  # as `--device` spells it
    reason: str  # for wherever the work then runs


def is_faster_on_a_gpu(demand: Demand) -> bool:
    """An estimate. With a dozen cores or more, plain sums are never faster there."""
    cores = n_cores()
    if demand.has_matrices:
        return demand.nbytes > REPAYING_MATRIX_BYTES_FOR_A_CORE * cores
    on_cpu = demand.nbytes / (BYTES_A_SECOND_FOR_A_CORE * cores)
    on_gpu = demand.nbytes / (BYTES_A_SECOND_FOR_A_GPU_READER * min(cores, MOST_GPU_READERS))
    return SECONDS_TO_START_A_GPU + on_gpu < on_cpu


def choose(device: str, demand: Demand) -> Choice:
    """It imports no torch, and does not start the driver for a small job."""
    if device != "auto":
        return Choice(device, f"--device {device} was given")
    if driver() and not is_faster_on_a_gpu(demand):
        return Choice("cpu", "a GPU is unlikely to make this job faster")
    if not has_driver():
        return Choice("cpu", "there is no GPU with an NVIDIA driver")
    return Choice(device, "that is likely to be faster than the CPU")


def backends_for(device: str, demand: Demand) -> tuple[Backend, ...]:
    """A small job does not wait for the kernel to compile, and `auto` opens no second GPU for one unit of work."""
    if device == "cpu" and demand.nbytes < REPAYING_BYTES_FOR_COMPILING:
        with suppress(ImportError):
            from ckptdiff.kernels.cpu.build import is_built

            if not is_built():
                return (numpy_backend(),)
    return backends(device, wants_one=True) if device == "auto" and demand.n_units == 1 else backends(device)


@cache
def driver() -> ctypes.CDLL | None:
    with suppress(OSError):
        return ctypes.CDLL("libcuda.so.1")
    return None


@cache
def has_driver() -> bool:
    """Asked before torch is imported, which costs seconds."""
    return (library := driver()) is not None and library.cuInit(0) == 0


@cache
def numpy_backend() -> Backend:
    from ckptdiff.kernels.plain import PlainBackend

    return PlainBackend()


@cache
def cpu_backend() -> Backend:
    try:
        from ckptdiff.kernels.cpu.backend import CpuBackend

        return CpuBackend()
    except Exception as failure:  # noqa: BLE001 - numba, LLVM and the loader each raise their own kinds
        cause = f"{type(failure).__name__}: {failure}".splitlines()[0]
        log.warning(
            "The CPU kernel cannot be built (%s). Using numpy, which is as exact and many times slower. "
            "Install ckptdiff again, for versions of numba and llvmlite that it supports.",
            cause,
        )
        return numpy_backend()


@cache
def backends(device: str, wants_one: bool = False) -> tuple[Backend, ...]:
    """One back end for each device to use. Each GPU has been checked against the CPU kernel."""
    check_spelling(device)
    cpu = cpu_backend()
    if device == "cpu":
        return (cpu,)
    gpus, faults = [], []
    try:
        for name in gpu_names(device):
            try:
                gpus.append(checked(open_gpu(name), cpu))
            except CkptdiffError as fault:
                faults.append(f"{name} {fault}")
            if gpus and wants_one:
                break
    except CkptdiffError as fault:
        faults.append(str(fault))
    if faults and device != "auto":
        raise CkptdiffError(f"--device {device}: {'; '.join(faults)}. Use --device cpu or auto.")
    if faults:
        log.warning("%s. Using %s.", "; ".join(faults), "the other GPUs" if gpus else "the CPU")
    return tuple(gpus) or (cpu,)


def gpu_names(device: str) -> list[str]:
    if not has_driver():
        raise CkptdiffError("this machine has no GPU with an NVIDIA driver")
    import torch

    names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if not names:
        raise CkptdiffError(f"torch {torch.__version__} sees no GPU")
    if ":" in device and device not in names:
        raise CkptdiffError(f"there is no {device}, only {', '.join(names)}")
    return [device] if ":" in device else names


def open_gpu(name: str) -> Backend:
    import torch

    try:
        import triton

        if tuple(map(int, triton.__version__.split(".")[:2])) < OLDEST_TRITON:
            raise ImportError(f"Triton {triton.__version__} is too old: upgrade torch, which brings it")
        from ckptdiff.kernels.cuda.backend import CudaBackend

        free, _ = torch.cuda.mem_get_info(name)
    except (ImportError, RuntimeError) as error:
        raise CkptdiffError(f"cannot be used ({error})") from error
    if free < NEEDED_GPU_BYTES:
        raise CkptdiffError(f"is full: {free >> 20} MB are free, and a scan needs {NEEDED_GPU_BYTES >> 20}")
    return CudaBackend(name, cpu_backend())


def checked(backend: Backend, trusted: Backend) -> Backend:
    from ckptdiff.kernels import parity

    try:
        error = parity.disagreement(backend, trusted)
        fault = f"it is {error:.1e} away from the CPU kernel" if error > parity.TOLERANCE else None
    except Exception as failure:  # noqa: BLE001 - Triton, ptxas, a C compiler and the driver each raise their own kinds
        fault = f"{type(failure).__name__}: {failure}"
    if fault:
        backend.release()
        raise CkptdiffError(f"failed its self-check ({fault})")
    return backend


def fall_back(device: str, failed: Backend, fault: str) -> Backend:
    """A training job beside the scan may fill a GPU at any time, and then needs all that we hold there."""
    gc.collect()  # the failure's frames hold tensors
    with suppress(RuntimeError):  # after some faults, every call to that GPU fails
        failed.release()
    if device.startswith("cuda"):
        raise CkptdiffError(f"--device {device}: {failed.name} failed ({fault}). Use --device cpu or auto.")
    log.warning("%s failed (%s). Going on with the CPU.", failed.name, fault)
    return cpu_backend()

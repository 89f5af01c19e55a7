"""From `--device` to back ends that are known to work."""

import ctypes
import logging
import re
from functools import cache

from ckptdiff.errors import CkptdiffError
from ckptdiff.kernels.batch import Backend

log = logging.getLogger(__name__)

# Two buffers of at most 64 MB for each of at most eight reader threads, and the totals.
MAX_GPU_READERS = 8
NEEDED_GPU_BYTES = 1536 << 20
MOST_THREADS = 1024


def check_spelling(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise CkptdiffError(f"--device {device} is not a device. Use auto, cpu, cuda or cuda:N.")


def check_threads(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise CkptdiffError(f"--threads {threads} is out of range. Give a number from 1 to {MOST_THREADS}.")


def has_driver() -> bool:
    """Asked before torch is imported, which costs seconds."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


@cache
def backends(device: str) -> tuple[Backend, ...]:
    """One back end for each device to use. Each GPU has been checked against the CPU kernel."""
    from ckptdiff.kernels.cpu.backend import CpuBackend

    check_spelling(device)
    cpu = CpuBackend()
    if device == "cpu" or (device == "auto" and not has_driver()):
        return (cpu,)
    gpus, faults = [], []
    try:
        for name in gpu_names(device):
            try:
                gpus.append(checked(open_gpu(name), cpu))
            except CkptdiffError as fault:
                faults.append(f"{name} {fault}")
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
        from ckptdiff.kernels.cuda.backend import CudaBackend

        free, _ = torch.cuda.mem_get_info(name)
    except (ImportError, RuntimeError) as error:
        raise CkptdiffError(f"cannot be used ({error})") from error
    if free < NEEDED_GPU_BYTES:
        raise CkptdiffError(f"is full: {free >> 20} MB are free, and a scan needs {NEEDED_GPU_BYTES >> 20}")
    return CudaBackend(name)


def checked(backend: Backend, trusted: Backend) -> Backend:
    from ckptdiff.kernels import parity

    try:
        error = parity.disagreement(backend, trusted)
    except Exception as failure:  # Triton, ptxas, a C compiler and the driver each raise their own kinds
        raise CkptdiffError(f"failed its self-check ({type(failure).__name__}: {failure})") from failure
    if error > parity.TOLERANCE:
        raise CkptdiffError(f"failed its self-check: it is {error:.1e} away from the CPU kernel")
    return backend


def fall_back(device: str, full: Backend) -> Backend:
    """A training job beside the scan may fill a GPU at any time."""
    if device != "auto":
        raise CkptdiffError(f"--device {device}: {full.name} ran out of memory. Use --device cpu or auto.")
    log.warning("%s ran out of memory. Using the CPU.", full.name)
    return backends("cpu")[0]

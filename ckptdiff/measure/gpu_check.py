"""Parity and speed of the CUDA path: `python -m ckptdiff.measure.gpu_check [SCRATCH_DIR]`.

It needs only torch, Triton, numba, numpy and xxhash, so it runs on a bare training image.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from ckptdiff.errors import CkptdiffError
from ckptdiff.formats.checkpoint import Naming, Source
from ckptdiff.formats.files import Reader, stat
from ckptdiff.kernels import devices, parity, reference
from ckptdiff.kernels.batch import F32, Backend
from ckptdiff.measure.opening import IndexCache
from ckptdiff.measure.unit import default_threads, measure_unit
from ckptdiff.records import EVERYTHING, CheckpointId, Job, Member, Pair, Unit

TARGET = 0.8
KERNEL_ELEMENTS = 7 << 20  # of each side of a pair in float32, which nearly fills a stage


def parity_line(backend: Backend, heights: Sequence[int]) -> str:
    """Each height of a tile is compiled apart, so each is checked."""
    errors = []
    for height in heights:
        groups = [
            list(islice(cycle(group), height if index == 0 else 2)) for index, group in enumerate(parity.sample())
        ]
        batch = parity.batch_of(groups, chunk=8192, most_pairs=2 * height)
        want = reference.totals_of(batch, parity.fill_of(batch, groups))
        errors.append(parity.worst_error(parity.measure(backend, batch, groups), want, batch))
    verdict = "passed" if max(errors) <= parity.TOLERANCE else "FAILED"
    return f"parity with float64: {verdict} (worst error {max(errors):.1e})"


def rate(nbytes: int, work: Callable[[], object], device: str, repeats: int = 1) -> float:
    """GB/s: the best of four, of which the first also compiles."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        if device != "cpu":
            torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - start)
    return repeats * nbytes / min(seconds) / 1e9


def kernel_line(device: str, elements: int, repeats: int) -> str:
    """All totals of one pair that is already on the device, beside a plain copy there."""
    from ckptdiff.kernels.cuda.launches import Launches, Placement
    from ckptdiff.kernels.cuda.staging import Stage

    groups = [[(F32, np.random.default_rng(seed).random(elements, np.float32)) for seed in (1, 2)]]
    batch, stage = parity.batch_of(groups, elements), Stage(torch.device(device))
    placement, buffer = Placement(batch), stage.free_buffer().numpy()
    parity.fill_of(batch, groups)(buffer, 0)
    placement.write_tables(buffer)
    stage.enter()
    stage.send(placement.nbytes)
    launches, data = Launches(placement, stage.on_device), stage.on_device.chunk[: batch.nbytes]
    launches.clear()
    copy = torch.empty_like(data)
    bandwidth = rate(2 * len(data), lambda: copy.copy_(data), device, repeats)
    kernel = rate(len(data), lambda: launches.measure(0), device, repeats)
    return f"kernel alone: {kernel:.1f} GB/s, {kernel / bandwidth:.0%} of the memory's {bandwidth:.1f}"


def scan_line(backend: Backend, scratch: Path, elements: int) -> str:
    members = []
    for run in range(4):
        torch.save({f"layer{i}.weight": torch.randn(elements // 8) for i in range(8)}, scratch / f"{run}.pt")
        file = stat(str(scratch / f"{run}.pt"))
        assert file is not None
        members.append(Member(CheckpointId(str(run), 0), "", Source("plain", file.path, (file,)), Naming(), own=True))
    pairs = tuple(Pair("cross_run", a.id, b.id) for a in members for b in members if a.id < b.id)
    unit, nbytes = Unit(Job(tuple(members), pairs, (EVERYTHING,))), sum(member.source.nbytes for member in members)
    threads = default_threads(backend, remote=False)

    def drain(thread: int) -> None:
        with Reader() as reader:
            buffer = memoryview(bytearray(1 << 20))
            for file in (member.source.files[0] for member in members):
                for offset in range(thread << 20, file.size, threads << 20):
                    reader.read_into(file, offset, buffer[: file.size - offset])

    with ThreadPoolExecutor(threads) as pool:
        storage = rate(nbytes, lambda: list(pool.map(drain, range(threads))), backend.name)
    pinned = torch.empty(4 * elements, dtype=torch.uint8, pin_memory=backend.name != "cpu")
    link = rate(len(pinned), lambda: pinned.to(backend.name, non_blocking=True, copy=True), backend.name)
    scan = rate(nbytes, lambda: measure_unit(unit, backend, IndexCache()), backend.name)
    limits = f"the slower of storage, {storage:.1f} with a warm cache, and PCIe, {link:.1f}"
    return f"scan: {scan:.1f} GB/s, {scan / min(storage, link):.0%} of {limits} (target {TARGET:.0%})"


def main() -> None:
    try:
        backend = devices.open_gpu(devices.gpu_names("cuda")[0])
    except CkptdiffError as error:
        sys.exit(f"ckptdiff: {error}.")
    print(torch.cuda.get_device_name(backend.name), f"torch {torch.__version__}", sep=", ")
    print(parity_line(backend, [1 << power for power in range(1, 9)]), flush=True)
    print(kernel_line(backend.name, KERNEL_ELEMENTS, repeats=50), flush=True)
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as scratch:
        print(scan_line(backend, Path(scratch), 1 << 28))


if __name__ == "__main__":
    main()

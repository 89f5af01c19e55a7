"""The same work on a GPU and on the CPU beside it. It needs 31 GB of disk, and as much memory to cache it."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import ckptdiff
from benchmarks.study import Figure
from benchmarks.timing import Scratch, best, size_of
from ckptdiff.kernels.devices import has_driver, n_cores


def gpu(scratch: Scratch) -> Iterator[Figure]:
    if not has_driver():
        yield "the GPU", "not measured, since there is none", ""
        return

    def scan(root: Path, **options: object) -> None:
        ckptdiff.scan(root, scratch.store, **options)

    def timed(work: Callable[..., object], device: str, rounds: int) -> float:
        """Within this process, and so without start-up."""
        seconds = []
        for _ in range(rounds):
            scratch.empty_store()
            start = time.perf_counter()
            work(device=device)
            seconds.append(time.perf_counter() - start)
        return min(seconds)

    def compared(what: str, work: Callable[..., object], rounds: int = 3) -> Figure:
        on_cpu, on_gpu = timed(work, "cpu", rounds), timed(work, "cuda", max(2, rounds))
        return what, f"{on_cpu / on_gpu:.1f}× ({on_cpu:.2f} and {on_gpu:.2f} s)", ""

    with scratch.data("tiny") as root:
        commands = ([*scratch.scan(root), "--device", device] for device in ("cpu", "cuda"))
        on_cpu, on_gpu = best(*commands, rounds=2, before=scratch.empty_store)
        yield "what starting the GPU adds to a command", f"{on_gpu.seconds - on_cpu.seconds:.1f} s", ""
    for form in ("float32", "bf16"):
        with scratch.data(f"large-{form}") as root:
            for threads, rounds in ((2, 1), (n_cores(), 3)):
                what = f"a scan of {size_of(root) / 1e9:.0f} GB of {form}, with {threads} threads"
                yield compared(what, partial(scan, root, threads=threads), rounds)
    with scratch.data("gpt2", 12) as root:
        a, b = sorted(root.iterdir())
        yield compared("`scan --spectra` of two models of GPT-2's size", partial(scan, root, spectra=True), 1)
        yield compared("`similar --cka-only` of them", partial(ckptdiff.similar, a, b, cka_only=True), 1)
        yield compared("`similar` of them", partial(ckptdiff.similar, a, b), 1)

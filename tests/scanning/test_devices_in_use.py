"""What commands do, and say, about devices and kernels."""

import os
import subprocess
import sys

import torch
from product import assert_same_tables, cli, rows
from training import grid, save

import ckptdiff
from ckptdiff.kernels.devices import driver

WITH_A_DRIVER = """
import atexit, sys
from ckptdiff.cli import main
from ckptdiff.kernels import devices
devices.driver = devices.has_driver = lambda: True
atexit.register(lambda: print("torch" in sys.modules))
main()
"""
WITHOUT_LLVM = "import sys; sys.modules['llvmlite'] = None; from ckptdiff.cli import main; main()"


def command(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


def test_a_small_diff_on_a_gpu_host_imports_no_torch(root):
    grid(root)
    done = command(WITH_A_DRIVER, "diff", root / "run0/step1.pt", root / "run1/step1.pt")
    assert (done.returncode, done.stdout.split()[-1]) == (1, "False")


def test_a_scan_says_which_device_it_used_and_why(root, store):
    grid(root)
    first, again = (cli("scan", root, "--store", store).stdout for _ in range(2))
    reason = "a GPU is unlikely to make this job faster" if driver() else "there is no GPU with an NVIDIA driver"
    assert f"Computed on the CPU, since {reason}." in first
    assert "Computed" not in again
    grid(root, steps=(4,))
    assert ckptdiff.scan(root, store, device="cpu").devices == ("the CPU, since --device cpu was given",)


def test_without_the_compiled_kernel_a_scan_warns_once_and_gives_the_same_tables(root, store):
    grid(root, big=(300, 400), small=(5,))
    done = command(WITHOUT_LLVM, "scan", root, "--store", store, "--unit-mb", "1")
    assert (done.returncode, done.stderr.count("The CPU kernel cannot be built")) == (0, 1)
    ckptdiff.scan(root, compiled := store.with_name("compiled"))
    assert_same_tables(store, compiled, rel_tol=1e-3)  # a mean or a cosine near 0 has few digits


def test_a_small_first_scan_does_not_wait_for_the_kernel(root, store, tmp_path):
    grid(root)
    done = cli("scan", root, "--store", store, env=os.environ | {"CKPTDIFF_CACHE_DIR": str(tmp_path / "cache")})
    assert (done.stderr, list(tmp_path.glob("cache/kernel*"))) == ("", [])
    ckptdiff.scan(root, compiled := store.with_name("compiled"))
    assert_same_tables(store, compiled, rel_tol=1e-3)


def test_a_shortage_of_memory_is_tried_again_wherever_auto_has_put_the_work(root, store, monkeypatch):
    save(root / "run" / "step1.pt", {"w": torch.diag(torch.tensor([3.0, 2.0]))})
    real, failures = torch.linalg.eigvalsh, [torch.OutOfMemoryError("out of memory")]

    def full_once(matrix):
        if failures:
            raise failures.pop()
        return real(matrix)

    monkeypatch.setattr(torch.linalg, "eigvalsh", full_once)
    assert ckptdiff.scan(root, store, spectra=True).problems == ()
    assert (failures, rows(store, "select singular_values from spectra")) == ([], [([3.0, 2.0],)])

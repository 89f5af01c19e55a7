"""Each command gives on a real GPU what it gives on the CPU, which the other tests hold against float64."""

import pytest
import torch
from polars.testing import assert_frame_equal
from product import assert_same_tables
from training import grid, train

import ckptdiff
from ckptdiff.kernels import devices
from ckptdiff.measure import workers

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def assert_close(one, other):
    assert len(one) > 0
    assert_frame_equal(one, other, rel_tol=1e-5, abs_tol=1e-6)


@pytest.fixture
def seeds(root):
    for seed in (1, 2, 3):
        train(root / f"seed{seed}", seed, saves=(0, 40), width=64)
    return root


def test_a_scan_with_spectra_and_similarity(seeds, tmp_path):
    for device in ("cpu", "cuda"):
        done = ckptdiff.scan(seeds, tmp_path / device, device=device, spectra=True, similarity=True)
        assert done.problems == ()
    assert done.devices == ("cuda:0, since --device cuda was given",)
    for view in ("tensors", "diffs", "moments", "spectra", "similarity"):
        assert_close(
            *(ckptdiff.open_store(tmp_path / each).sql(f"from {view} order by all") for each in ("cpu", "cuda"))
        )


@pytest.mark.parametrize(
    ("command", "options"), [("diff", {}), ("diff", {"explain": True}), ("diff", {"match": "content"}), ("similar", {})]
)
def test_a_comparison_of_two_models(seeds, command, options):
    a, b = seeds / "seed1/ckpt0.pt", seeds / "seed1/ckpt40.pt"
    assert_close(*(getattr(ckptdiff, command)(a, b, device=device, **options) for device in ("cpu", "cuda")))


def test_auto_goes_on_with_the_cpu_when_the_gpu_fills_up(root, store, monkeypatch, caplog):
    grid(root, big=(300, 400))
    ckptdiff.scan(root, expected := store.with_name("cpu"), device="cpu")
    monkeypatch.setattr(workers, "choose", lambda device, _: devices.Choice(device, "the test says so"))
    for backend in devices.backends_for("auto", devices.Demand(1)):
        backend.release()
    torch.cuda.set_per_process_memory_fraction(1e-5)
    try:
        done = ckptdiff.scan(root, store)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (done.problems, done.devices) == ((), ("the CPU, since a GPU could not be used",))
    assert "out of memory" in caplog.text
    assert_same_tables(store, expected)

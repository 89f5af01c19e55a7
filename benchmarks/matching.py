"""`diff --match content`, against a plain `diff`."""

from collections.abc import Iterator

from benchmarks.study import Figure
from benchmarks.timing import CKPTDIFF, Scratch, best

# Each is a file that `benchmarks.data` writes beside the original.
PORTS = {
    "renamed": "renamed",
    "trained": "trained further",
    "turned": "transposed and cast",
    "fused": "fused and reordered",
    "other": "against a stranger",
}


def matching(scratch: Scratch) -> Iterator[Figure]:
    for what, kind, number, rounds in (("BERT", "ports-bert", 12, 3), ("20,000 tensors", "ports-experts", 20_000, 1)):
        with scratch.data(kind, number) as folder:
            for port, how in PORTS.items():
                pair = [CKPTDIFF, "diff", folder / "a.safetensors", folder / f"{port}.safetensors", "--device", "cpu"]
                plain, content = best(pair, [*pair, "--match", "content"], rounds=rounds)
                yield f"{what}, {how}", f"{content.seconds / plain.seconds:.1f}× ({content.seconds:.1f} s)", "5×"
    peaks = []
    for layers in (12, 48):
        with scratch.data("ports-bert", layers) as folder:
            pair = [CKPTDIFF, "diff", folder / "a.safetensors", folder / "fused.safetensors", "--device", "cpu"]
            peaks += best([*pair, "--match", "content"], rounds=1)
    yield "peak memory with four times the layers", f"{peaks[0].megabytes:.0f} to {peaks[1].megabytes:.0f} MB", "flat"

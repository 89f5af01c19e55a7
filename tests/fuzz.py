"""Coverage-guided fuzzing of the parsers: `make fuzz`. Turn each crash into a case of test_limits.py.

The first byte of an input picks the parser. Containers may only raise CheckpointError; layouts meet
arbitrary trees, so what they raise must at least become a problem, in bounded time and memory.
"""

import io
import sys
import tempfile
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ckptdiff"]):
    from ckptdiff.errors import CheckpointError
    from ckptdiff.formats import containers
    from ckptdiff.formats.checkpoint import Naming, Source
    from ckptdiff.formats.containers import dcp, gguf, onnx
    from ckptdiff.formats.files import Reader, stat
    from ckptdiff.formats.index import open_checkpoint

ZOO = Path(__file__).parent / "data" / "zoo"
SHARDS = {path.name: stat(str(path)) for path in ZOO.glob("dcp_fsdp2/runs/seed1/step-5/*.distcp")}
WHOLE_FILE, PICKLE, METADATA, GGUF, ONNX = range(5)
LAYOUTS = {GGUF: "gguf", ONNX: "onnx"}


def in_a_zip(pickle):
    """With storages for it to name, and past the checksum that would stop most mutations."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("a/data.pkl", pickle)
        for key in range(8):
            archive.writestr(f"a/data/{key}", bytes(4096))
    return data.getvalue()


def one_input(data):
    kind, data = data[0] % 5 if data else 0, data[1:]
    (path := scratch / "input.pt").write_bytes(in_a_zip(data) if kind == PICKLE else data)
    file = stat(str(path))
    with Reader() as reader, suppress(CheckpointError):
        if kind == METADATA:
            dcp.load(reader, [file], SHARDS, lambda _: False)
            return
        parsers = {GGUF: gguf.load, ONNX: partial(onnx.load, beside={})}
        parsers.get(kind, containers.load)(reader, file)
        source = Source(LAYOUTS.get(kind, "plain"), file.path, (file,))
        for tensor in list(open_checkpoint(source, Naming()).weights.values())[:8]:
            tensor.values(reader, 0, min(tensor.numel, 64))


def write_seeds(corpus):
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    optimizer = torch.optim.Adam(model[0].parameters())
    model(torch.randn(3, 2)).sum().backward()
    optimizer.step()
    seeds = [
        (METADATA, next(ZOO.rglob(".metadata")).read_bytes()),
        (WHOLE_FILE, next(ZOO.glob("hf_sharded/**/*3.safetensors")).read_bytes()),
        (GGUF, next(ZOO.rglob("*Q4_0.gguf")).read_bytes()),
        *((WHOLE_FILE, path.read_bytes()) for path in ZOO.glob("jax_train_state/runs/[cnp]*/*")),
    ]
    torch.onnx.export(model.eval(), torch.randn(3, 2, 2), data := io.BytesIO(), dynamo=False)
    seeds.append((ONNX, data.getvalue()))
    for saved in (
        {"model": model[0].state_dict(), "opt": optimizer.state_dict(), "config": {"a": [1]}},
        model,
        {"w": torch.eye(3)[::2].T},
    ):
        for zipped, protocol in ((False, 2), (True, 2), (True, 4)):
            torch.save(saved, data := io.BytesIO(), _use_new_zipfile_serialization=zipped, pickle_protocol=protocol)
            seeds.append((WHOLE_FILE, data.getvalue()))
            seeds += [(PICKLE, zipfile.ZipFile(data).read("archive/data.pkl"))] if zipped else []
    for index, (kind, data) in enumerate(seeds):
        (corpus / str(index)).write_bytes(bytes([kind]) + data)


if __name__ == "__main__":
    scratch = Path(tempfile.mkdtemp(prefix="ckptdiff-fuzz-"))
    (corpus := scratch / "corpus").mkdir()
    write_seeds(corpus)
    atheris.Setup([*sys.argv, "-timeout=20", f"-artifact_prefix={scratch}/", str(corpus)], one_input)
    atheris.Fuzz()

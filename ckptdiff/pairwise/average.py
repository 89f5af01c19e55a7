"""`average`: the mean of several models' weights, streamed into a new file or folder."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ckptdiff.arguments import naming_of
from ckptdiff.behaviour.state_dicts import check_readable, stored_names, threads_for
from ckptdiff.changes.samples import sample_of
from ckptdiff.errors import CkptdiffError, refuse_first
from ckptdiff.formats import ties
from ckptdiff.formats.casts import Values, write_as
from ckptdiff.formats.checkpoint import Checkpoint, Naming, Source
from ckptdiff.formats.codes import Decoded
from ckptdiff.formats.dtypes import FLOAT32, Dtype
from ckptdiff.formats.files import Reader, first_in
from ckptdiff.formats.index import as_problem, check_unchanged
from ckptdiff.formats.layouts.plain import CHECKPOINT
from ckptdiff.formats.merged import Merged, is_adapter
from ckptdiff.formats.tensors import Complex, Tensor, as_complex, is_matrix
from ckptdiff.formats.writing import write_safetensors
from ckptdiff.names import lined_up
from ckptdiff.options import Location, listed
from ckptdiff.pairwise.overview import FEWEST_ELEMENTS, is_beyond_chance
from ckptdiff.pairwise.saving import replacing
from ckptdiff.pairwise.sides import blaming, merged_into, open_one
from ckptdiff.progress import Meter
from ckptdiff.wording import some

CHUNK = 1 << 17  # elements that stay in cache
MOST_JUDGED = 12  # matrices, for whether two models are related
BESIDE = (
    *("config.json", "generation_config.json", "preprocessor_config.json", "chat_template.jinja", "added_tokens.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "tokenizer.model", "spiece.model"),
    *("vocab.json", "vocab.txt", "merges.txt"),
)


@dataclass(slots=True, eq=False)
class Mean(Tensor):
    name: str
    parts: Sequence[tuple[Source, Tensor, float]]  # with the weight of each

    def fill(self, reader: Reader, first: int, out: memoryview) -> None:
        """Half precision is summed in float32, and all else in float64."""
        size, total = self.dtype.itemsize, sum(weight for *_, weight in self.parts)
        for at in range(0, len(out) // size, CHUNK):
            sums: Values = np.full(min(CHUNK, len(out) // size - at), -0.0, np.float32 if size == 2 else np.float64)
            with np.errstate(all="ignore"):
                for source, tensor, weight in self.parts:
                    with blaming(source), as_problem():
                        values = tensor.values(reader, first + at, len(sums))
                    sums += values if weight == 1 else np.multiply(values, weight, dtype=sums.dtype)
                sums /= total
                if np.isnan(sums.max()):
                    raise self._undefined(reader, first + at, len(sums))
            write_as(self.dtype, sums, out[at * size :][: len(sums) * size])

    def _undefined(self, reader: Reader, first: int, count: int) -> CkptdiffError:
        bad = [
            source.path for source, each, _ in self.parts if not np.isfinite(each.values(reader, first, count)).all()
        ]
        return CkptdiffError(f"{self.name} is not finite in {some(bad)}. Leave that out of the average.")


def average(
    checkpoints: Iterable[Location],
    out: Location,
    *,
    weights: Sequence[float] = (),
    base: Location | None = None,
    rename: str | Iterable[str] = (),
    allow_unrelated: bool = False,
) -> Path:
    """Write the mean of these models, as `ckptdiff average` does with the same options, and give its path."""
    naming = naming_of(listed(rename), None)
    return write_average([(each, naming) for each in listed(checkpoints)], out, weights, base, allow_unrelated)


def write_average(
    given: Sequence[tuple[str, Naming]], out: Location, weights: Sequence[float], base: Location | None, is_forced: bool
) -> Path:
    path = _checked(out, len(given), weights)
    models = [open_one(*each) for each in given]
    if base is not None and not any(map(is_adapter, models)):
        raise CkptdiffError("--base names an adapter's base, and none of these is an adapter. Leave it out.")
    # The mean of each factor would not be the mean of their products.
    models = [
        merged_into(base, m, naming) if is_adapter(m) else m for m, (_, naming) in zip(models, given, strict=True)
    ]
    namesakes = [_under_names_of(models[-1], model) for model in models]
    shares = [weight / max(weights) for weight in weights] or [1.0] * len(models)
    with Reader() as reader:
        for model, tensors in () if is_forced else zip(models[:-1], namesakes, strict=False):
            _check_related(reader, model, models[-1], tensors)
        means = {
            name: _mean_of(
                reader, name, [(m.source, t[name], s) for m, t, s in zip(models, namesakes, shares, strict=True)]
            )
            for name in namesakes[-1]
        }
        beside = {} if path.suffix.lower() == ".safetensors" else _files_beside(reader, models[-1], path)
    with replacing(path) as partial, Meter() as meter:
        for name, content in beside.items():
            partial.mkdir(exist_ok=True)
            (partial / name).write_bytes(content)
        meter.expect(sum(each.numel * each.dtype.itemsize for each in means.values()), "Averaging")
        with blaming(models[-1].source):
            file = partial / "model.safetensors" if beside else partial
            write_safetensors(file, means, threads_for(models[-1]), meter.advance)
        for model in models:
            with blaming(model.source):
                check_unchanged(model)
        _checked(out, len(given), weights)  # again, since this may have taken minutes
    return path


def _checked(out: Location, count: int, weights: Sequence[float]) -> Path:
    path = Path(out).expanduser().absolute()
    is_file = path.suffix.lower() == ".safetensors"
    is_free = not (path.exists() or path.is_symlink()) or (not is_file and path.is_dir() and not any(path.iterdir()))
    refusals = {
        "an average needs two checkpoints or more. Name them, or give --run with --last or --top.": count < 2,
        f"--weights needs {count} positive numbers, one for each checkpoint.": bool(weights)
        and (len(weights) != count or not all(0 < weight < math.inf for weight in weights)),
        f"--out {out} must be a local folder, or a file that ends in .safetensors.": "://" in str(out)
        or (not is_file and bool(CHECKPOINT.fullmatch(path.name))),
        f"--out {out} exists, and is never written over. Choose another name.": not is_free,
    }
    refuse_first(refusals)
    return path


def _under_names_of(last: Checkpoint, model: Checkpoint) -> dict[str, Tensor]:
    with blaming(model.source):
        check_readable(model)
    names, spelt = stored_names(last), lined_up(stored_names(last), stored_names(model))
    own = {spelt.get(name, name): model.weights[kept] for name, kept in stored_names(model).items()}
    # One format saves a tied weight under each of its names, and another under one.
    found = {name: own.get(name) or own.get(kept) for name, kept in names.items()}
    unfit = [name for name, each in found.items() if not each or each.shape != last.weights[names[name]].shape]
    if unfit := unfit + [name for name in model.weights if spelt.get(name, name) not in names]:
        raise CkptdiffError(
            f"{model.source.path} and {last.source.path} are not one architecture: {some(unfit)} do not line up. "
            "If they were only renamed, use --rename."
        )
    return {name: each for name, each in found.items() if each}


def _check_related(reader: Reader, model: Checkpoint, last: Checkpoint, tensors: dict[str, Tensor]) -> None:
    matrices = [n for n, t in last.weights.items() if is_matrix(t) and t.numel >= FEWEST_ELEMENTS]
    matrices = [name for name in matrices if name not in last.buffers]
    verdicts = []
    for name in matrices[:: -(-len(matrices) // MOST_JUDGED) or 1]:
        with blaming(model.source), as_problem(), np.errstate(all="ignore"):
            x, y = (sample_of(reader, each).values.ravel() for each in (tensors[name], last.weights[name]))
            if math.isfinite(correlation := np.corrcoef(x, y)[0, 1]):
                verdicts.append(is_beyond_chance(correlation, x.size))
    if 2 * sum(verdicts) < len(verdicts):
        raise CkptdiffError(
            f"{model.source.path} and {last.source.path} look unrelated: {verdicts.count(False)} of {len(verdicts)} "
            "sampled matrices do not correlate, so their mean would hardly work. Put the units of one in the order of "
            "the other with `ckptdiff similar A B --out FILE`, or add --allow-unrelated."
        )


def _mean_of(reader: Reader, name: str, parts: Sequence[tuple[Source, Tensor, float]]) -> Tensor:
    """Counters come from the last. A tensor that differs in its dtype gets one that holds them all."""
    last, dtypes = parts[-1][1], {_saved_dtype(tensor) for _, tensor, _ in parts}
    for source, _, _ in (part for part in parts if isinstance(part[1], Decoded)):
        raise CkptdiffError(f"{source.path}: {name} holds quantised codes, which have no mean. Use the originals.")
    if all(dtype.floating and dtype.itemsize > 1 for dtype in dtypes):
        dtype = max(dtypes | ({FLOAT32} if len(dtypes) > 1 else set()), key=lambda each: each.itemsize)
        mean = Mean(dtype, last.shape, name, parts)
        return as_complex(mean) if isinstance(last, Complex) else mean
    for source, tensor, _ in parts[:-1] if is_matrix(last) or any(dtype.floating for dtype in dtypes) else ():
        with blaming(source), as_problem():
            if not ties.equal(reader, tensor, last):
                raise CkptdiffError(
                    f"{source.path}: {name} holds quantised codes, which have no mean. Use the originals."
                )
    return last


def _saved_dtype(tensor: Tensor) -> Dtype:
    return tensor.base.dtype if isinstance(tensor, Merged) else tensor.dtype


def _files_beside(reader: Reader, model: Checkpoint, out: Path) -> dict[str, bytes]:
    """All that `from_pretrained` needs, and no code."""
    found = {name: first_in(model.folders, name) for name in BESIDE}
    with blaming(model.source):
        beside = {name: reader.read(file) for name, file in found.items() if file}
    if b"model_type" not in beside.get("config.json", b""):
        raise CkptdiffError(
            f"--out {out} is a folder for `from_pretrained`, but {model.source.path} has no config.json of "
            "transformers. End the name in .safetensors."
        )
    return beside

"""Per-sample gradients: does signal reach a layer, and do the samples agree about it?"""

import json
import math
import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ckptdiff.errors import CkptdiffError
from ckptdiff.names import without_wrappers
from ckptdiff.probes.vectors import dense, ratio, squared_norm
from ckptdiff.selectors import Selector

Results = dict[str, dict[str, float]]
Part = tuple[str, torch.nn.Parameter, tuple[Any, ...]]  # a parameter's name, the parameter, and an index into it


def per_sample_gradients(
    model: torch.nn.Module,
    loss_fn: Callable[[Any, Any], torch.Tensor],
    samples: Iterable[Any],
    selectors: str | Iterable[str],
    *,
    store: str | os.PathLike[str] | None = None,
    run: str | None = None,
    step: int | None = None,
) -> Results:
    """For each selector: `avg_per_sample_norm`, `mean_grad_norm`, and `snr`, the second over the first.

    `loss_fn(model, sample)` gives one sample's loss. What a selector names counts as one vector.
    With `run` and `step`, the results also go to the `gradients` view of the store.
    """
    if (store is not None or run is not None or step is not None) and (run is None or step is None):
        raise CkptdiffError("to save per-sample gradients to a store, give both run= and step=.")
    if isinstance(model, torch.nn.parallel.DistributedDataParallel):
        model = model.module  # its forward pass would leave it waiting for a backward pass on every rank
    parts = {text: _parts(model, text) for text in ([selectors] if isinstance(selectors, str) else selectors)}
    if not parts:
        raise CkptdiffError("no selectors were given. Name at least one parameter, such as 'proj.weight'.")
    parameters = {name: parameter for chosen in parts.values() for name, parameter, _ in chosen}
    sums: dict[str, dict[str, torch.Tensor]] = {text: {} for text in parts}
    norms, count = dict.fromkeys(parts, 0.0), 0
    with _undisturbed(model) as restore_buffers, torch.enable_grad():
        for sample in samples:
            gradients = _gradients(loss_fn(model, sample), parameters)
            restore_buffers()
            count += 1
            for text, chosen in parts.items():
                pieces = {name: gradients[name][index] for name, _, index in chosen if name in gradients}
                norms[text] += math.sqrt(squared_norm(pieces.values()))
                for name, piece in pieces.items():
                    sums[text][name] = piece.double() + sums[text].get(name, 0.0)
    if not count:
        raise CkptdiffError("there are no samples. If they come from an iterator, it may be used up.")
    results = {}
    for text, of_text in sums.items():
        if not of_text:
            raise CkptdiffError(f"{parts[text][0][0]} has no gradient: no sample's loss depends on it.")
        average, of_mean = norms[text] / count, math.sqrt(squared_norm(of_text.values())) / count
        results[text] = {
            "avg_per_sample_norm": average,
            "mean_grad_norm": of_mean,
            "snr": ratio(of_mean, average),
        }
    if run is not None and step is not None:
        from ckptdiff.store.gradients import add_gradients
        from ckptdiff.store.manifest import store_volume

        add_gradients(
            store_volume(store),
            run,
            step,
            count,
            {_row_name(text, parts[text]): results[text] for text in parts},
        )
    return results


def save_gradients_json(path: str | os.PathLike[str], results: Mapping[str, Results]) -> None:
    """Write `{model: results of per_sample_gradients}` for `ckptdiff grads`. NaN is written as null."""
    finite = {
        model: {layer: {key: v if math.isfinite(v) else None for key, v in of.items()} for layer, of in layers.items()}
        for model, layers in results.items()
    }
    Path(path).write_text(json.dumps(finite, indent=2) + "\n")


def _parts(model: torch.nn.Module, text: str) -> list[Part]:
    selector = Selector.parse(text)
    named = {without_wrappers(name): p for name, p in model.named_parameters(remove_duplicate=False)}
    first_names = {id(p): name for name, p in reversed(named.items())}
    selected = selector.select((name, tuple(p.shape)) for name, p in named.items())
    names = list(dict.fromkeys(first_names[id(named[name])] for name in selected))
    index = tuple(... if axis is None else axis for axis in selector.indices())
    if chosen := [(name, named[name], index) for name in names if named[name].requires_grad]:
        return chosen
    raise CkptdiffError(f"{names[0]} has no gradient: its requires_grad is False.")


def _row_name(text: str, parts: list[Part]) -> str:
    """One tensor goes under its full name, so that it joins the other views."""
    selector = Selector.parse(text)
    return parts[0][0] + selector.suffix if len(parts) == 1 else str(selector)


def _gradients(loss: torch.Tensor, parameters: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
        raise CkptdiffError("loss_fn must return one sample's loss, as a tensor with one element.")
    if not loss.requires_grad:
        return {}
    found = torch.autograd.grad(loss, list(parameters.values()), allow_unused=True)
    return {name: dense(gradient) for name, gradient in zip(parameters, found, strict=True) if gradient is not None}


@contextmanager
def _undisturbed(model: torch.nn.Module) -> Iterator[Callable[[], None]]:
    """Dropout draws random numbers, and batch norm updates its buffers. Both are put back."""
    owners = [
        (module, name, b, b.clone()) for module in model.modules() for name, b in module.named_buffers(recurse=False)
    ]
    modes = [(module, module.training) for module in model.modules()]
    states = random.getstate(), np.random.get_state()

    def restore_buffers() -> None:
        for module, name, buffer, saved in owners:
            # Through `data`, so that a graph that the trainer still holds sees no new version.
            if not torch.equal(buffer, saved):
                buffer.data.copy_(saved)
            module._buffers[name] = buffer

    gpus = sorted({p.device.index for p in model.parameters() if p.device.type == "cuda"})
    try:
        with torch.random.fork_rng(devices=gpus):
            yield restore_buffers
    finally:
        restore_buffers()
        for module, training in modes:
            module.training = training
        random.setstate(states[0])
        np.random.set_state(states[1])

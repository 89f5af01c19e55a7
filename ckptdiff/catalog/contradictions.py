"""Whether a config file cannot be the one that a run was trained with."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from ckptdiff.logs.incidental import is_incidental

# How configs spell each setting of an optimizer's groups.
SPELLINGS = {
    "lr": "lr|learning_rate|max_lr|base_lr",
    "weight_decay": "weight_decay|wd",
    "eps": "(adam_)?eps(ilon)?",
    "momentum": "momentum",
}
SECTION = r"((\w+\.)*(optim\w*|train\w*|solver)\.)?"


def contradicts(config: Mapping[str, str], saved: Mapping[str, Collection[str]]) -> bool:
    """`saved` has, for each key of the run's own config and optimizer, its value in every checkpoint."""
    for key, value in config.items():
        if key in saved and not is_incidental(key, value) and not any(_is_equal(value, own) for own in saved[key]):
            return True
        for word, spelt in SPELLINGS.items():
            if re.fullmatch(f"{SECTION}({spelt})", key.lower()) and _optimizer_differs(word, value, saved):
                return True
    return False


def _optimizer_differs(word: str, value: str, saved: Mapping[str, Collection[str]]) -> bool:
    groups = {
        key: values for key, values in saved.items() if re.fullmatch(rf"optimizer\d*\.\d+\.(initial_|max_)?{word}", key)
    }
    held = [own for values in groups.values() for own in values]
    if (wanted := _number(value)) is None or not held or any(_is_equal(value, own) for own in held):
        return False
    # A schedule may keep the rate under its peak at every save.
    is_peak_known = any("initial_" in key or len(set(values)) == 1 < len(values) for key, values in groups.items())
    return word != "lr" or is_peak_known or any((_number(own) or 0) > wanted for own in held)


def _is_equal(a: str, b: str) -> bool:
    x, y = _number(a), _number(b)
    return a.lower() == b.lower() if x is None or y is None else math.isclose(x, y, rel_tol=1e-6)


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None

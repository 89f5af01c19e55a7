"""What PEFT's config says of one LoRA layer."""

import re
from typing import Any

# A file's pattern is run only if it has no repeated group, no reference and few repeats, which bounds its time.
SLOW = re.compile(r"\)[*+{]|\\[1-9]|\(\?[^:]|([*+{].*){4}|([?|].*){33}|.{201}", re.DOTALL)

UNKNOWN = "a pattern in adapter_config.json is too intricate to run, or names a stacked parameter"


def has_unusable_patterns(config: dict[str, Any]) -> bool:
    """A stacked parameter's pattern names the parameter, which the saved keys do not."""
    stacked = {str(target).rpartition(".")[2] for target in config.get("target_parameters") or ()}
    patterns = [*(config.get("alpha_pattern") or ()), *((config.get("rank_pattern") or ()) if stacked else ())]
    return any(SLOW.search(pattern) or pattern.rpartition(".")[2] in stacked for pattern in patterns)


def setting_of(config: dict[str, Any], key: str, patterns_key: str, layer: str) -> float | None:
    """That of the first pattern that matches the end of the module's name, as in PEFT."""
    patterns, name = config.get(patterns_key) or {}, layer.removeprefix("base_model.model.")[:200]
    matching = (value for pattern, value in patterns.items() if re.match(rf"(.*\.)?({pattern})$", name))
    value = next(matching, config.get(key))
    return value if isinstance(value, int | float) else None

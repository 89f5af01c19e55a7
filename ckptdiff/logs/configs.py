"""A run's config in a YAML or JSON file. Both are read as plain data, and secrets are left out."""

import json
import re
from functools import cache
from typing import Any, NamedTuple

from ckptdiff.formats.facts import flattened
from ckptdiff.formats.files import File, Reader
from ckptdiff.logs.points import LogError

MOST_BYTES = {"json": 10_000_000, "yaml": 1_000_000}
MOST_MERGED_KEYS = 100_000
CONFIG = re.compile(
    r"(?<![a-z])(configs?|cfg|conf|hparams|hyper_?param\w*|args|arguments|params|opts?|options|settings|flags)"
    r"([-_.][^/]*)?\.(ya?ml|json)$",
    re.IGNORECASE,
)
# These describe a tool or a part of a model, and not the training.
NO_CONFIG = re.compile(
    r"(generation|tokenizer|processor|adapter|scheduler|quantization|sentence_bert)_config\.json$"
    r"|config_sentence_transformers\.json$|/\.[^/]*$|/\.hydra/(?!config\.yaml)"
    r"|/(multirun|hydra|overrides|environment|conda|compose|docker-compose|meta|metadata|prefect)\.ya?ml$"
    r"|(metrics|results?|scores|summary|eval\w*)\.ya?ml$"
)
EXPONENT_ONLY = re.compile(r"[+-]?\d+(\.\d*)?[eE][+-]?\d+$")  # YAML 1.1 takes `1e-3` for text, and trainers do not


class Setting(NamedTuple):
    value: str
    source: str  # its file, from the run's folder
    is_shared: bool  # that file lies above several runs


def may_be_config(path: str) -> bool:
    return (is_called_config(path) or path.lower().endswith((".yaml", ".yml"))) and not NO_CONFIG.search(path)


def is_called_config(path: str) -> bool:
    return bool(CONFIG.search(path.rpartition("/")[2]))


def is_only_called_config(path: str) -> bool:
    """`config_large.yaml` above several runs may be that of any one of them."""
    return bool(CONFIG.fullmatch(name := path.rpartition("/")[2])) and name.partition(".")[0].isalpha()


def read_config(file: File) -> dict[str, str]:
    """Raises `LogError` for what is in the file, and `CheckpointError` if it cannot be read just now."""
    kind = "json" if file.name.lower().endswith(".json") else "yaml"
    if file.size > MOST_BYTES[kind]:
        raise LogError(f"it is over {MOST_BYTES[kind]:,} bytes, the limit for a config. Leave it out with --exclude.")
    try:
        with Reader() as reader:
            data = reader.read(file)
        content = json.loads(data) if kind == "json" else _yaml(data)
        return flattened(content) if isinstance(content, dict) else {}
    except (ValueError, LookupError, RecursionError, OverflowError) as error:
        line = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise _invalid(kind, line) from error


def _invalid(kind: str, where: str) -> LogError:
    return LogError(
        f"it is not valid {kind.upper()}{where}. Correct it. The weights were measured without this config."
    )


def _yaml(data: bytes) -> Any:
    import yaml

    try:
        return next(yaml.load_all(data, _loader()), None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise _invalid("yaml", f" at line {mark.line + 1}" if mark else "") from error


@cache
def _loader() -> Any:
    import yaml

    class PlainData(yaml.SafeLoader):
        n_merged = 0

        def flatten_mapping(self, node: Any) -> None:
            """Each `<<` copies its keys, so a few lines can ask for billions."""
            super().flatten_mapping(node)
            self.n_merged += len(node.value)
            if self.n_merged > MOST_MERGED_KEYS:
                raise LogError(f"it has over {MOST_MERGED_KEYS:,} keys, the limit. Leave it out with --exclude.")

    def untagged(loader: Any, node: Any) -> Any:
        if isinstance(node, yaml.MappingNode):
            return loader.construct_yaml_map(node)
        if isinstance(node, yaml.SequenceNode):
            return loader.construct_yaml_seq(node)
        return node.value or node.tag.rpartition(":")[2]

    for tag in (None, *(f"tag:yaml.org,2002:{name}" for name in ("timestamp", "binary", "set", "value"))):
        PlainData.add_constructor(tag, untagged)
    PlainData.add_implicit_resolver("tag:yaml.org,2002:float", EXPONENT_ONLY, list("+-0123456789"))
    return PlainData

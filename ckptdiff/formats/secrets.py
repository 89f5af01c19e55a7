"""Keep credentials out of stored configs, by the look of a key, of a value, or of a command line's flag."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

HIDDEN = "<hidden>"

# These look at a key in lower case, with `_` between its words and `.` between its levels.
_SECRET_WORDS = re.compile(
    r"secret|passw|passphrase|credential|authorization|webhook|cookie|bearer"
    r"|(api|access|private|account|client|license|signing|encryption|subscription|wandb|ssh|comet|openai|hf)[_.]?key"
    r"|(?<![a-z])(auth|pwd|dsn|connection_string)(?![a-z])"
    r"|(?<![a-z])(hf|hub|huggingface|api|access|auth|oauth|github|gitlab|slack|session|refresh)_?tokens?(?![a-z])"
)
# A model's own tokens are settings. Any other key that ends in `token` is taken for a credential.
_TOKEN = re.compile(r"(?<!bos_)(?<!eos_)(?<!pad_)(?<!unk_)(?<!sep_)(?<!cls_)(?<!mask_)token($|\.)")
_SECRET_VALUE = re.compile(
    r"\b(hf_[A-Za-z0-9]{30}|sk-[\w-]{20}|gh[pousr]_\w{30}|A[KS]IA[A-Z0-9]{16}|Bearer\s+\S{8})"
    r"|://[^/\s]*@|://\S*\?|PRIVATE KEY-"
)
# `--flag value`, `--flag=value`, `NAME=value` or `Name: value`, also inside JSON. The value is only looked at, so
# that a flag without one does not swallow the next.
_SETTING = re.compile(
    r"""(?<![\w.-])(?:(-[\w.-]+)(?:"?,\s*|\s+|=)|([\w.-]+)\\?["']?\s*[=:]\s*)(?=("[^"]*"?|'[^']*'?|[^\s"']+))"""
)


@lru_cache(maxsize=8192)
def is_secret_key(key: str) -> bool:
    words = re.sub(r"[^a-z0-9.]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower())
    return bool(_SECRET_WORDS.search(words) or _TOKEN.search(words))


def without_secrets(key: str, text: str) -> str | None:
    """A config's value as it may be stored, or None if nothing of it may."""
    if is_secret_key(key) or _SECRET_VALUE.search(text):
        return None
    for setting in reversed(list(_SETTING.finditer(text))):
        if is_secret_key(setting[1] or setting[2]):
            quote = setting[3][0] if setting[3][0] in "\"'" else ""
            text = text[: setting.start(3)] + quote + HIDDEN + quote + text[setting.end(3) :]
    return text


def arguments_without_secrets(arguments: Iterable[Any]) -> Iterator[Any]:
    """A list's items, less each that follows a flag such as `--password`."""
    is_next_secret = False
    for argument in arguments:
        yield HIDDEN if is_next_secret else argument
        is_flag = isinstance(argument, str) and argument.startswith("-") and "=" not in argument
        is_next_secret = is_flag and is_secret_key(argument[:100])

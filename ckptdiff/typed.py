"""Files that people write by hand: labels, configs, lists of names, queries."""

import os
from pathlib import Path

from ckptdiff.errors import CkptdiffError

MOST_BYTES = 50_000_000


def read_typed(path: str | os.PathLike[str], flag: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise CkptdiffError(f"{flag} {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise CkptdiffError(f"{flag} {path}: the file is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > MOST_BYTES:
        raise CkptdiffError(f"{flag} {path}: the file is over {MOST_BYTES:,} characters. Is it the right one?")
    return text

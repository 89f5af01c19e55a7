"""What a user may have meant by a name."""

import difflib
from collections.abc import Iterable, Sequence

from ckptdiff.errors import CkptdiffError


def spelt(name: str, names: Sequence[str]) -> str | None:
    """Also in another letter case, where only one fits."""
    fitting = [name] if name in names else [each for each in names if each.lower() == name.lower()]
    return fitting[0] if len(fitting) == 1 else None


def not_in_the_store(what: str, name: str, known: Iterable[str]) -> CkptdiffError:
    return CkptdiffError(f"the store has no {what} {name}. The nearest: {', '.join(nearest(name, known)) or 'none'}.")


def nearest(word: str, names: Iterable[str], count: int = 3) -> list[str]:
    """The names that `word` is most likely a misspelling of, or of the end of."""
    depth = word.count(".") + 1

    def likeness(name: str) -> float:
        forms = (name, ".".join(name.split(".")[-depth:]), ".".join(name.split(".")[-depth - 1 : -1]))
        return max(difflib.SequenceMatcher(None, word.lower(), form.lower()).ratio() for form in forms)

    return sorted(list(dict.fromkeys(names))[:5000], key=likeness, reverse=True)[:count]

"""`--exclude GLOB`: files and folders that a scan leaves alone."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import accumulate

from ckptdiff.formats.files import absolute


class Exclusions:
    """A glob names a path under the root, from any of its segments on. One with a slash may also be a path as typed."""

    def __init__(self, globs: Iterable[str] = ()) -> None:
        self._globs = {glob: glob.removeprefix("./").rstrip("/") for glob in globs}
        self._paths = {glob: absolute(glob) for glob in self._globs if "/" in glob.rstrip("/")}
        self.unused = set(self._globs)

    def __bool__(self) -> bool:
        return bool(self._globs)

    def names(self, root: str, path: str) -> bool:
        """Whether this very file or folder is excluded."""
        inside = path.removeprefix(root)
        matching = {glob for glob, bare in self._globs.items() if fnmatchcase(inside, f"*/{bare}")}
        matching |= {glob for glob, whole in self._paths.items() if fnmatchcase(path, whole)}
        self.unused -= matching
        return bool(matching)

    def covers(self, root: str, path: str) -> bool:
        """Whether it is, or a folder between the root and it."""
        if not self._globs:
            return False
        below = path.removeprefix(root).split("/")[1:]
        return any(self.names(root, root + each) for each in accumulate(f"/{name}" for name in below))

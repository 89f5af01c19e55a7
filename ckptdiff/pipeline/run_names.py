"""Keep runs of one name under different roots apart, without splitting a run whose root has moved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ckptdiff.errors import CheckpointError
from ckptdiff.formats.checkpoint import Source
from ckptdiff.formats.files import exists
from ckptdiff.records import CheckpointId


class RunNamer:
    def __init__(
        self,
        rows: Mapping[CheckpointId, dict[str, Any]],
        seen_under: Mapping[CheckpointId, str],
        new: Sequence[tuple[str, str]],
    ) -> None:
        """`seen_under` is the root under which this scan found each known checkpoint. `new` is roots and runs."""
        self._rows: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
        self._roots: dict[str, set[str]] = defaultdict(set)
        for each, row in rows.items():
            self._rows[each.run][each.step] = row
            self._roots[each.run].add(seen_under.get(each, row["root"]))
        self._claims = Counter(run for _, run in new)

    def name(self, root: str, run: str, sources: Mapping[int | None, Source], digest: Callable[[Source], str]) -> str:
        """The run's own name if it is free or already this run's, or else with folders of its root before it."""
        folders = [part for part in root.split("/") if part]
        folders = folders[:-1] if folders[-1:] == [run] else folders
        names = ["/".join([*folders[len(folders) - depth :], run]) for depth in range(len(folders) + 1)]
        name = next((name for name in names if self._is_under(name, root, sources)), None)
        for candidate in names[self._claims[run] > 1 :] if name is None else ():
            if not self._roots[candidate] or self._has_moved(candidate, sources, digest):
                name = candidate
                break
        self._roots[name := name or names[-1]].add(root)
        return name

    def _is_under(self, name: str, root: str, sources: Mapping[int | None, Source]) -> bool:
        """Also when the same folder is reached from another root."""
        folder = next(iter(sources.values())).path.rpartition("/")[0]
        return root in self._roots[name] or any(
            row["path"].rpartition("/")[0] == folder for row in self._rows[name].values()
        )

    def _has_moved(self, name: str, sources: Mapping[int | None, Source], digest: Callable[[Source], str]) -> bool:
        """Its files have left their old place, and no step that both have says that this is another run."""
        rows = self._rows[name]
        if not rows or exists(rows[max(rows)]["path"]):
            return False
        shared = [step for step in rows if step in sources and rows[step]["digest"]]
        try:
            return not shared or digest(sources[max(shared)]) == rows[max(shared)]["digest"]
        except CheckpointError:
            return True

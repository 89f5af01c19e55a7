"""Run a script as `python SCRIPT` would, with the recorder attached once the script imports torch.

`ckptdiff run` starts this file by its path. It imports nothing heavy before the script does, because a
script may set variables such as OMP_NUM_THREADS first, and those change its arithmetic.
"""

import importlib.util
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any


class AfterTorch:
    """An import hook that calls back once, when torch has been imported."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback, self._searching = callback, False

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name != "torch" or self._searching:
            return None
        # Libraries also look for torch without importing it, so the hook stays until it has run.
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_attach(module: ModuleType) -> None:
                execute(module)
                sys.meta_path.remove(self)
                self._callback()

            spec.loader.exec_module = execute_and_attach  # type: ignore[method-assign]
        return spec


def main() -> None:
    store, run, every, *sys.argv = sys.argv[1:]

    def attach() -> None:
        from ckptdiff.probes.recorder import Recorder

        Recorder(store, run, int(every)).attach()

    sys.meta_path.insert(0, AfterTorch(attach))
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()

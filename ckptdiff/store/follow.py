"""Commit the gradient steps that arrive on standard input, until it ends. `ckptdiff run` starts this."""

import json
import sys
import threading
from queue import SimpleQueue
from typing import Any

from ckptdiff.errors import CkptdiffError

COMMIT_SECONDS = 5.0


def follow(location: str) -> None:
    arrived, ended = SimpleQueue[Any](), threading.Event()

    def read() -> None:
        """Always draining, so that the training never waits for a commit."""
        for line in sys.stdin.buffer:
            if not (line.startswith(b"[") and line.endswith(b"\n")):
                break
            arrived.put(tuple(json.loads(line)))
        ended.set()

    threading.Thread(target=read).start()
    from ckptdiff.store.gradients import add_gradient_steps
    from ckptdiff.store.manifest import store_volume

    rows: list[Any] = []
    is_last = has_warned = False
    while not is_last:
        is_last = ended.wait(COMMIT_SECONDS)
        rows += [arrived.get() for _ in range(arrived.qsize())]
        try:
            if rows:
                add_gradient_steps(store_volume(location), rows)
            rows = []
        except CkptdiffError as error:  # the rows are kept for the next try
            if not has_warned:
                print(f"ckptdiff: gradients are not being saved, and training goes on: {error}", file=sys.stderr)
            has_warned = True


if __name__ == "__main__":
    follow(sys.argv[1])

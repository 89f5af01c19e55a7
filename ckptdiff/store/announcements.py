"""Which findings have been announced, so that a scheduled flow announces each once."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ckptdiff.store.commit import commit
from ckptdiff.store.schema import frame
from ckptdiff.store.transaction import Transaction
from ckptdiff.store.volumes import Volume

# These can happen more than once in a run. The step of the others moves as checkpoints arrive.
EVENTS_IN_TIME = ("duplicate_checkpoint", "optimizer_reset", "update_spike")
PER_TENSOR = ("stuck_tensor", "frozen_moved")


def claim_new(volume: Volume, findings: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The findings that nobody has claimed before. Of two flows at once, only one gets each."""
    keyed = {_key(finding): finding for finding in findings}
    new: list[str] = []

    def change(store: Transaction) -> None:
        new[:] = sorted(keyed.keys() - set(store.read("announced")["finding"]))
        store.append("announced", frame("announced", [(keyed[key]["run"], key) for key in new]))

    commit(volume, change)
    return [keyed[key] for key in new]


def key_after_renaming(key: str, names: Mapping[str, str]) -> str:
    kind, severity, run, detail = json.loads(key)
    return json.dumps([kind, severity, names.get(run, run), detail])


def _key(finding: Mapping[str, Any]) -> str:
    kind = finding["kind"]
    detail = finding["step"] if kind in EVENTS_IN_TIME else finding["name"] if kind in PER_TENSOR else None
    return json.dumps([kind, finding["severity"], finding["run"], detail])

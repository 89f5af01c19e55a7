"""mmengine: a plain dict. Its EMA hook swaps on saving, so that `state_dict` is the average."""

from typing import Any

from ckptdiff.formats.checkpoint import Contents
from ckptdiff.formats.containers.pickles import mapping
from ckptdiff.formats.files import Reader
from ckptdiff.formats.tree import contents_of


def is_swapped(saved: dict[Any, Any]) -> bool:
    return "mmengine_version" in mapping(saved.get("meta")) and {"state_dict", "ema_state_dict"} <= saved.keys()


def contents(reader: Reader, saved: dict[Any, Any]) -> Contents:
    trained = {key: tensor for key, tensor in mapping(saved["ema_state_dict"]).items() if key != "steps"}
    return contents_of(reader, saved | {"state_dict": trained, "ema_state_dict": saved["state_dict"]}, "mmengine")

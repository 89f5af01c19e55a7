"""One reader in each file. Another package adds its own through the entry points `ckptdiff.logs`."""

import importlib
import logging
import pkgutil
from functools import cache
from typing import Protocol

from ckptdiff.logs.log import Log

# Where two logs have one metric at one step, that of the higher rank counts. A checkpoint's own number has 0.
ROUNDED, WRITTEN_OUT, GIVEN = 1, 2, 3


class LogReader(Protocol):
    RANK: int

    def claims(self, path: str) -> bool:
        """Whether a file may be its kind of log, by the path alone."""

    def read(self, log: Log) -> None:
        """Add what follows `log.offset` to `log.points`. Raise `LogError` if nothing can be read."""


def reader_of(path: str) -> LogReader | None:
    return next((reader for reader in _readers() if reader.claims(path)), None)


@cache
def _readers() -> list[LogReader]:
    """Those of other packages first, and those that take any file with their suffix last."""
    from importlib.metadata import entry_points

    foreign = []
    for point in entry_points(group="ckptdiff.logs"):
        try:
            foreign.append(point.load())
        except ImportError as error:
            logging.getLogger(__name__).warning("The log reader %s cannot be loaded: %s.", point.value, error)
    own = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return [*foreign, *sorted(own, key=lambda module: getattr(module, "IS_GENERAL", False))]

"""What a file may ask of the reader. Each is far above real use; SECURITY.md lists them."""

from ckptdiff.errors import CheckpointError

HEADER_BYTES = 100_000_000  # a pickle, a JSON header or a zip directory; safetensors' own limit
PICKLE_STEPS = 12_000_000  # a tensor takes about 35
TENSORS = 300_000  # in one checkpoint
LAYERS = 4_096  # in one stacked tensor
DEPTH = 64  # of nested containers
TREE_NODES = 2_000_000  # visited in one saved object, counting a shared node each time it is reached
DIMENSIONS = 16
NAME_LENGTH = 1_000
FREE_ELEMENTS = 1 << 24  # a view may repeat its storage up to this size, or up to REPEATS times
REPEATS = 64
FREE_BYTES = 1 << 28  # a checkpoint may unpack to this size, or to REPEATS times its files
CONFIG_KEYS = 5_000
CHARACTERS_IN_A_NODE = 32  # a key counts as one more value for each this many characters


def exceeded(what: str, limit: int) -> CheckpointError:
    return CheckpointError(
        "limit",
        f"{what} is over the limit of {limit:,}. No real checkpoint needs that: check where it came from.",
    )


class Budget:
    """Counts the values that are worked through. A pickle can name one value many times, at two bytes each."""

    def __init__(self) -> None:
        self._left = TREE_NODES

    def spend(self, nodes: int, characters: int = 0) -> None:
        self._left -= nodes + characters // CHARACTERS_IN_A_NODE
        if self._left < 0:
            raise exceeded("the number of values in it", TREE_NODES)

"""Element types, and how their bytes become numbers without torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Dtype:
    name: str  # torch's
    itemsize: int
    floating: bool
    byte_row: int = -1  # for a one-byte type, its row in BYTE_VALUES

    def decode(self, raw: NDArray[np.uint8]) -> NDArray[Any]:
        """The values in a numpy type that holds them exactly."""
        if self.byte_row >= 0:
            return np.take(BYTE_VALUES[self.byte_row], raw)
        if self.name == "bfloat16":
            return (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        return raw.view(self.name)


def _float8(exponent_bits: int, bias: int, nans: list[int], infinity: int | None = None) -> NDArray[np.float64]:
    codes, fraction_bits = np.arange(256), 7 - exponent_bits
    exponent, fraction = (codes & 0x7F) >> fraction_bits, codes % (1 << fraction_bits) / (1 << fraction_bits)
    values: NDArray[np.float64] = np.ldexp(fraction + (exponent > 0), np.maximum(exponent, 1) - bias)
    if infinity is not None:
        values[[infinity, infinity | 0x80]] = np.inf
    values[0x80:] *= -1
    values[nans] = np.nan
    return values


_ONE_BYTE: dict[str, NDArray[Any]] = {
    "float8_e4m3fn": _float8(4, 7, [0x7F, 0xFF]),
    "float8_e5m2": _float8(5, 15, [0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF], infinity=0x7C),
    "float8_e4m3fnuz": _float8(4, 8, [0x80]),
    "float8_e5m2fnuz": _float8(5, 16, [0x80]),
    "float8_e8m0fnu": np.append(np.ldexp(1.0, np.arange(255) - 127), np.nan),
    "int8": np.arange(256, dtype=np.uint8).view(np.int8),
    "uint8": np.arange(256),
    "bool": np.arange(256) > 0,
}
BYTE_VALUES: NDArray[np.float32] = np.array(list(_ONE_BYTE.values()), np.float32)

_WIDER = ("float64", "float32", "float16", "int64", "int32", "int16", "uint64", "uint32", "uint16")
DTYPES = {
    "bfloat16": Dtype("bfloat16", 2, True),
    **{name: Dtype(name, np.dtype(name).itemsize, "float" in name) for name in _WIDER},
    **{name: Dtype(name, 1, "float" in name, row) for row, name in enumerate(_ONE_BYTE)},
}
FLOAT32 = DTYPES["float32"]

# A complex tensor is measured as `torch.view_as_real` shows it.
COMPLEX = {"complex128": DTYPES["float64"], "complex64": FLOAT32, "complex32": DTYPES["float16"]}

"""Where two arrays first differ."""

from dataclasses import dataclass

import numpy as np

from stofu.errors import StofuError
from stofu.sim.ir.types import Array

_CHUNK = 1 << 20


@dataclass(frozen=True)
class Mismatch:
    argument: int
    index: tuple[int, ...]
    got: str
    expected: str
    count: int
    size: int

    def __str__(self) -> str:
        place = f"arg{self.argument}[{', '.join(map(str, self.index))}]"
        return f"{place} is {self.got}, expected {self.expected}; {self.count} of {self.size} values differ"


def comparable(argument: int, got: Array, expected: Array) -> Array:
    """`expected`, flat. A .npy file cannot name bf16 or fp8, and holds them as raw bytes."""
    if expected.size != got.size or (expected.shape != got.shape and min(expected.ndim, got.ndim) > 1):
        raise StofuError(
            f"arg{argument} has the shape {got.shape}, but its expected values have {expected.shape}"
        )
    if _is_raw(expected) or _is_raw(got):
        if expected.itemsize != got.itemsize or not _is_raw(expected):
            raise StofuError(f"arg{argument} ({got.dtype}) cannot be compared with {expected.dtype} values")
        return expected.reshape(-1).view(got.dtype)
    return expected.reshape(-1)


def first_mismatch(argument: int, got: Array, expected: Array, rtol: float, atol: float) -> Mismatch | None:
    """Two NaNs count as equal."""
    flat, wanted = got.reshape(-1), comparable(argument, got, expected)
    first, count = None, 0
    for start in range(0, flat.size, _CHUNK):
        wrong = np.flatnonzero(
            ~_close(flat[start : start + _CHUNK], wanted[start : start + _CHUNK], rtol, atol)
        )
        count += wrong.size
        if first is None and wrong.size:
            first = start + int(wrong[0])
    if first is None:
        return None
    index = tuple(map(int, np.unravel_index(first, got.shape)))
    return Mismatch(argument, index, str(flat[first]), str(wanted[first]), count, flat.size)


def _is_raw(array: Array) -> bool:
    return array.dtype.type in (np.void, np.bytes_, np.str_)


def _close(got: Array, expected: Array, rtol: float, atol: float) -> Array:
    exact_integers = got.dtype.kind in "iu" and expected.dtype.kind in "iu" and not (rtol or atol)
    if exact_integers or _is_raw(got):  # a double cannot hold every 64-bit integer
        return np.asarray(got == expected)
    wide = np.complex128 if "c" in (got.dtype.kind, expected.dtype.kind) else np.float64
    with np.errstate(all="ignore"):
        return np.isclose(got.astype(wide), expected.astype(wide), rtol, atol, equal_nan=True)

"""The types of lane values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Type:
    kind: str
    """`u`, `i`, `f`, or `b` for a truth value."""
    bits: int

    def __repr__(self) -> str:
        return "BOOL" if self.kind == "b" else f"{self.kind.upper()}{self.bits}"

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool if self.kind == "b" else f"{self.kind}{self.bits // 8}")

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "f"

    @cached_property
    def unsigned(self) -> Type:
        return type_of("u", self.bits)

    @cached_property
    def signed(self) -> Type:
        return type_of("i", self.bits)

    @cached_property
    def ones(self) -> int:
        return (1 << self.bits) - 1

    @property
    def lowest(self) -> int:
        """An integer type's least value."""
        return -(1 << self.bits - 1) if self.kind == "i" else 0

    @property
    def highest(self) -> int:
        return self.lowest + self.ones

    @property
    def mantissa_bits(self) -> int:
        """A float type's stored fraction bits."""
        return {16: 10, 32: 23, 64: 52}[self.bits]


BOOL = Type("b", 1)
U8, U16, U32, U64 = (Type("u", bits) for bits in (8, 16, 32, 64))
I8, I16, I32, I64 = (Type("i", bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (Type("f", bits) for bits in (16, 32, 64))
_TYPES = {(each.kind, each.bits): each for each in (U8, U16, U32, U64, I8, I16, I32, I64, F16, F32, F64)}


def type_of(kind: str, bits: int) -> Type:
    return _TYPES[kind, bits]

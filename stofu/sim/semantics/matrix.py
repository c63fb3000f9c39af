"""WMMA and SWMMAC: D = A * B + C, with 16 by 16 results spread over the wave.

The layouts are those of AMD's Matrix Instruction Calculator for RDNA4.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import add

import numpy as np

from stofu.sim.ir.types import Array
from stofu.sim.primitives import F16, F32, F64, I32, MatrixLayout, Value, callback, join, matrix_product
from stofu.sim.registry import meaning
from stofu.sim.semantics._integers import fields, wrap_or_saturate
from stofu.sim.semantics._small_floats import BYTE_FLOATS, to_bfloat16, unpack
from stofu.sim.semantics.dot import SUM_BOUND, modified_addend, signed_sources

_Registers = tuple[Value, ...]
_Modifiers = Mapping[str, int]

_BITS = {"f16": 16, "bf16": 16, "fp8": 8, "bf8": 8, "iu8": 8, "iu4": 4}


def _place(line: int, k: int, *, depth: int, bits: int, run_bits: int, wave_size: int) -> tuple[int, int]:
    """The element and lane that hold entry `k` of a row of A, or of a column of B or D.

    Runs of entries go in turn to lanes `line` and `line + 16`. In wave64, a lane that would need several
    registers passes the second half of them to the lane 32 above.
    """
    run = min(run_bits // bits, depth // 2)
    turn, within = divmod(k, run)
    element, lane = turn // 2 * run + within, line + 16 * (turn % 2)
    if wave_size == 64 and depth // 2 * bits > 32:
        upper, element = divmod(element, depth // 4)
        lane += 32 * upper
    return element, lane


@cache
def dense_layout(depth: int, bits: int, wave_size: int, run_bits: int = 64) -> MatrixLayout:
    """Where factors of `bits` bits sit. A sparse product's B differs only in having longer runs."""
    factor = partial(_place, depth=depth, bits=bits, run_bits=run_bits, wave_size=wave_size)
    product = partial(_place, depth=16, bits=32, run_bits=256, wave_size=wave_size)
    return MatrixLayout(depth, wave_size, factor, lambda k, j: factor(j, k), lambda i, j: product(j, i))


@dataclass(frozen=True)
class _Shape:
    result: str
    depth: int
    a: str
    b: str

    def dense(
        self,
        a: _Registers,
        b: _Registers,
        c: _Registers,
        *,
        modifiers: _Modifiers,
        clamp: bool,
        wave_size: int,
    ) -> _Registers:
        layout = dense_layout(self.depth, _BITS[self.a], wave_size)
        products = matrix_product(*self._factors(a, b, modifiers), layout)
        return self._accumulate(products, c, modifiers, clamp)

    def sparse(
        self,
        a: _Registers,
        b: _Registers,
        index: Value,
        *,
        old: _Registers,
        modifiers: _Modifiers,
        clamp: bool,
        wave_size: int,
    ) -> _Registers:
        """A holds two of every four entries of a row, and `index` has two bits for each that say which."""
        a_elements, b_elements = self._factors(a, b, modifiers)
        first = modifiers.get("index_key", 0) * len(a_elements)
        choices = fields(index, 2)[first : first + len(a_elements)]
        a_layout = dense_layout(self.depth // 2, _BITS[self.a], wave_size)
        b_layout = dense_layout(self.depth, _BITS[self.a], wave_size, run_bits=128)
        function = partial(_sparse_product, a_layout, b_layout, len(a_elements))
        products = callback(function, [*a_elements, *choices, *b_elements], *[F64] * (256 // wave_size))
        return self._accumulate(products, old, {}, clamp)

    def _factors(
        self, a: _Registers, b: _Registers, modifiers: _Modifiers
    ) -> tuple[list[Value], list[Value]]:
        return _elements(a, self.a, modifiers, source=0), _elements(b, self.b, modifiers, source=1)

    def _accumulate(
        self, products: list[Value], c: _Registers, modifiers: _Modifiers, clamp: bool
    ) -> _Registers:
        if self.result == "i32":
            pairs = zip(products, c, strict=True)
            return tuple(wrap_or_saturate(add, (x.to(I32), y.view(I32)), I32, clamp) for x, y in pairs)
        addends = [modified_addend(each, modifiers) for word in c for each in unpack(word, self.result)]
        sums = [product + addend.to(F64) for product, addend in zip(products, addends, strict=True)]
        if self.result == "f32":
            return tuple(each.to(F32) for each in sums)
        halves = [each.to(F16) if self.result == "f16" else to_bfloat16(each.to(F32)) for each in sums]
        return tuple(map(join, halves[::2], halves[1::2]))


def _elements(registers: _Registers, format: str, modifiers: _Modifiers, source: int) -> list[Value]:
    if format.startswith("iu"):
        is_signed = signed_sources(modifiers)[source]
        return [each for word in registers for each in fields(word, _BITS[format], is_signed=is_signed)]
    low, high = (modifiers.get(name, 0) >> source & 1 for name in ("neg_lo", "neg_hi"))
    signs = low << 15 | high << 31  # only 16-bit formats accept these
    return [each for word in registers for each in unpack(word ^ signs, format)]


def _sparse_product(
    a_layout: MatrixLayout, b_layout: MatrixLayout, count: int, *arrays: Array
) -> list[Array]:
    """Picks rows of B, rather than filling A with zeros, so that an unused infinity makes no NaN."""
    arrays = tuple(np.broadcast_arrays(*arrays))

    def gather(elements: Sequence[Array], positions: Array) -> Array:
        return np.concatenate(elements, axis=1)[:, positions]

    a_positions, _, result_positions = a_layout.positions()
    a = gather(arrays[:count], a_positions).astype(np.float64)
    choices = gather(arrays[count : 2 * count], a_positions)
    b = gather(arrays[2 * count :], b_layout.positions()[1]).astype(np.float64)
    waves = np.arange(len(a))[:, None]
    product = np.zeros((len(a), 16, 16))
    for stored in range(a_layout.depth):
        product += a[:, :, stored, None] * b[waves, stored // 2 * 4 + choices[:, :, stored]]
    flat = np.empty((len(a), 256))
    flat[:, result_positions] = product
    return np.split(flat, 256 // a_layout.wave_size, axis=1)


_DENSE_SHAPES = [
    *(_Shape(result, 16, half, half) for half in ("f16", "bf16") for result in ("f32", half)),
    *(_Shape("f32", 16, a, b) for a in BYTE_FLOATS for b in BYTE_FLOATS),
    _Shape("i32", 16, "iu8", "iu8"),
    _Shape("i32", 16, "iu4", "iu4"),
    _Shape("i32", 32, "iu4", "iu4"),
]


def _define(family: str, shape: _Shape) -> None:
    formats = f"{shape.a}_{shape.b}" if shape.a in BYTE_FLOATS else shape.a
    mnemonic = f"v_{family}_{shape.result}_16x16x{shape.depth}_{formats}"
    bound = "" if shape.result == "i32" else SUM_BOUND
    meaning(mnemonic, bound=bound, flush=False, rounds=False)(
        shape.dense if family == "wmma" else shape.sparse
    )


for _shape in _DENSE_SHAPES:
    _define("wmma", _shape)
    _define("swmmac", _Shape(_shape.result, 2 * _shape.depth, _shape.a, _shape.b))

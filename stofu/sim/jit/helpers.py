"""Out-of-line operations on a buffer of slots. Each function returns a pointer, as IR, to a `void(ptr)`."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from stofu.sim.ir.types import Array, Type
from stofu.sim.jit.function import BUFFER, Function, Operand, number, numbers, pointer
from stofu.sim.jit.host import pointer_to, shared
from stofu.sim.primitives import MatrixLayout

_UNROLL = 8


def slot_bytes(wave_size: int) -> int:
    return 8 * wave_size


def slot(function: Function, index: int, wave_size: int) -> Operand:
    return function.offset(BUFFER, index * slot_bytes(wave_size))


def _new() -> Function:
    return Function("void", f"ptr noalias {BUFFER.name}")


def _finish(function: Function) -> str:
    function.line("ret void")
    return shared(function.text())


def each_lane(function: Function, lanes: int) -> Iterator[Operand]:
    """A loop over lanes, partly unrolled: the caller's body is emitted for each index that this yields."""
    unroll = min(max(lanes, 1), _UNROLL)
    with function.repeat(max(lanes, 1) // unroll) as turn:
        first = function.binary("mul", turn, unroll)
        for step in range(unroll):
            yield function.binary("add", first, step)


def _table(function: Function, entries: Sequence[int], element: str) -> Operand:
    name, items = function.name("@table"), numbers(entries, element).name[1:-1]
    function.define_global(f"{name} = private constant [{len(entries)} x {element}] [{items}]")
    return pointer(name)


def _item(function: Function, array: Operand, index: Operand, element: str) -> Operand:
    return function.load(function.offset(array, index, element), element)


@cache
def library(name: str, lanes: int, wave_size: int) -> str:
    """A C function of a double."""
    function = _new()
    for lane in each_lane(function, lanes):
        x = _item(function, BUFFER, lane, "double")
        function.store(
            function.call(name, x, x), function.offset(slot(function, 1, wave_size), lane, "double")
        )
    return _finish(function)


@cache
def lookup(entries: tuple[int, ...], element: str, lanes: int, wave_size: int) -> str:
    function = _new()
    table = _table(function, entries, element)
    for lane in each_lane(function, lanes):
        entry = _item(function, table, _item(function, BUFFER, lane, "i32"), element)
        function.store(entry, function.offset(slot(function, 1, wave_size), lane, element))
    return _finish(function)


@cache
def shuffle(element: str, wave_size: int) -> str:
    function = _new()
    for lane in each_lane(function, wave_size):
        origin = function.binary(
            "and", _item(function, slot(function, 1, wave_size), lane, "i32"), wave_size - 1
        )
        function.store(
            _item(function, BUFFER, origin, element),
            function.offset(slot(function, 2, wave_size), lane, element),
        )
    return _finish(function)


@cache
def matrix_product(layout: MatrixLayout, a_count: int, count: int) -> str:
    """Each row of the product is a vector: the sum over k of A[row, k] times row k of B."""
    function, lanes = _new(), layout.wave_size
    a_places, b_places, product_places = layout.positions()

    def byte_offsets(places: Array, first_slot: int, width: int) -> Array:
        offsets: Array = (first_slot + places // lanes) * slot_bytes(lanes) + places % lanes * width
        return offsets

    a = function.allocate(f"[{a_places.size} x double]")
    for row, offsets in enumerate(byte_offsets(a_places.T, 0, 4)):
        function.store(_doubles_at(function, offsets.tolist()), function.offset(a, 16 * row, "double"))
    b = function.allocate(f"[{b_places.size} x double]")
    for row, offsets in enumerate(byte_offsets(b_places, a_count, 4)):
        function.store(_doubles_at(function, offsets.tolist()), function.offset(b, 16 * row, "double"))
    for rows in (range(8), range(8, 16)):
        sums = _sum_rows(function, a, b, rows, layout.depth)
        for total, offsets in zip(sums, byte_offsets(product_places, count, 8)[rows.start :], strict=False):
            function.store(total, function.offset(BUFFER, _start_of_run(offsets.tolist(), 8)))
    return _finish(function)


def _start_of_run(offsets: list[int], width: int) -> int:
    if offsets != list(range(offsets[0], offsets[0] + 16 * width, width)):
        raise ValueError("a column of A, and a row of B or of the product, must lie in 16 neighbouring lanes")
    return offsets[0]


def _doubles_at(function: Function, offsets: list[int]) -> Operand:
    singles = function.load(function.offset(BUFFER, _start_of_run(offsets, 4)), "float", 16)
    return function.cast("fpext", singles, "double")


def _sum_rows(function: Function, a: Operand, b: Operand, rows: range, depth: int) -> list[Operand]:
    """`a` is transposed."""
    sums = [function.allocate("<16 x double>") for _ in rows]
    for total in sums:
        function.store(Operand("double", 16, "zeroinitializer"), total)
    with function.repeat(depth) as k:
        b_row = function.load(function.offset(b, k, "<16 x double>"), "double", 16)
        a_column = function.offset(a, k, "<16 x double>")
        for row, total in zip(rows, sums, strict=True):
            factor = function.splat(_item(function, a_column, number(row), "double"), 16)
            function.store(
                function.call("llvm.fmuladd", b_row, factor, b_row, function.load(total, "double", 16)), total
            )
    return [function.load(total, "double", 16) for total in sums]


class _Failures(threading.local):
    """An exception cannot cross compiled code, so it waits here until the thread is back in Python."""

    error: BaseException | None = None


failures = _Failures()


def callback(
    function: Callable[..., Sequence[Array]],
    arguments: tuple[Type, ...],
    results: tuple[Type, ...],
    wave_size: int,
) -> str:
    return pointer_to(
        ctypes.cast(_callback(function, arguments, results, wave_size), ctypes.c_void_p).value or 0
    )


@cache
def _callback(
    function: Callable[..., Sequence[Array]],
    arguments: tuple[Type, ...],
    results: tuple[Type, ...],
    wave_size: int,
) -> ctypes._FuncPointer:
    types = (*arguments, *results)
    buffer_type = ctypes.c_uint8 * (len(types) * slot_bytes(wave_size))

    def call(address: int) -> None:
        try:
            rows = np.ctypeslib.as_array(buffer_type.from_address(address)).reshape(len(types), 1, -1)
            slots = [row.view(type.dtype)[:, :wave_size] for row, type in zip(rows, types, strict=True)]
            with np.errstate(all="ignore"):
                for target, result in zip(
                    slots[len(arguments) :], function(*slots[: len(arguments)]), strict=True
                ):
                    target[...] = result
        except Exception as error:
            failures.error = error

    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(call)

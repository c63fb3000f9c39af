"""The operations that cross lanes, on arrays that broadcast to [wave, lane]."""

from collections.abc import Callable, Sequence

import numpy as np

from stofu.sim.ir.types import Array, Type
from stofu.sim.primitives import MatrixLayout


def spread(x: Array, rows: int, columns: int) -> Array:
    if x.shape == (rows, columns):
        return x
    full = np.empty((rows, columns), x.dtype)
    full[...] = x
    return full


def ballot(wave_size: int, condition: Array) -> Array:
    bits = np.packbits(spread(condition, len(condition), wave_size), bitorder="little")
    return bits.view(f"u{wave_size // 8}").reshape(-1, 1)


def lane_bit(wave_size: int, mask: Array) -> Array:
    return np.unpackbits(mask.ravel().view(np.uint8), bitorder="little").view(bool).reshape(-1, wave_size)


def shuffle(wave_size: int, x: Array, lane: Array) -> Array:
    lane = lane & x.shape[1] - 1
    if len(lane) == 1:
        return np.asarray(x.take(lane[0], 1))
    return np.asarray(x.take(lane + np.arange(0, x.size, x.shape[1])[:, None]))


read_lane = shuffle


def matrix_product(layout: MatrixLayout, a_count: int, *elements: Array) -> list[Array]:
    rows = max(map(len, elements))
    a_places, b_places, product_places = layout.positions()
    held = np.empty((rows, len(elements), layout.wave_size), np.float32)
    for index, element in enumerate(elements):
        held[:, index] = element
    flat = held.reshape(rows, -1)
    a = flat.take(a_places, 1).astype(np.float64)
    b = flat.take(b_places + a_count * layout.wave_size, 1).astype(np.float64)
    product = (a @ b).reshape(rows, -1).take(np.argsort(product_places, None), 1)
    return list(product.reshape(rows, -1, layout.wave_size).swapaxes(0, 1))


def call_back(
    function: Callable[..., Sequence[Array]], types: Sequence[Type], wave_size: int, *args: Array
) -> list[Array]:
    rows = max(map(len, args))
    results = function(*(spread(arg, rows, wave_size) for arg in args))
    return [np.asarray(result, type.dtype) for result, type in zip(results, types, strict=True)]

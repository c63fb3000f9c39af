"""A fused multiply-add that rounds once, which NumPy lacks."""

import math
from fractions import Fraction

import numpy as np

from stofu.sim.ir.types import Array

_DROPPED_BITS = np.uint32((1 << 29) - 1)  # of a double, when it is rounded to a normal float
_HALFWAY = np.uint32(1 << 28)
_SPLITTER = 2.0**27 + 1
_SAFE = 2.0**400  # within this factor of 1, no step of the exact product overflows or underflows


def fma(a: Array, b: Array, c: Array) -> Array:
    if not a.shape == b.shape == c.shape != ():
        shape = np.broadcast_shapes(a.shape, b.shape, c.shape)
        return fma(*(np.broadcast_to(each, shape or (1,)) for each in (a, b, c))).reshape(shape)
    return _single(a, b, c) if a.dtype == np.float32 else _double(a, b, c)


def _single(a: Array, b: Array, c: Array) -> Array:
    """The product is exact as a double. Rounding the sum twice can only go wrong where it lands on a tie."""
    total = a.astype(np.float64, order="C")
    total *= b
    total += c
    result = total.astype(np.float32)
    doubtful = (total.view(np.uint64).astype(np.uint32) & _DROPPED_BITS) == _HALFWAY
    doubtful |= (result.view(np.uint32) << np.uint32(1)) <= np.uint32(1 << 24)  # denormals tie elsewhere
    places = np.flatnonzero(doubtful)
    places = places[total.ravel()[places] != 0]
    if places.size:
        product = a.flat[places].astype(np.float64) * b.flat[places]
        result.ravel()[places] = _add_to_odd(product, c.flat[places].astype(np.float64))
    return result


def _double(a: Array, b: Array, c: Array) -> Array:
    """Boldo and Melquiond's emulation by rounding to odd, with fractions for extreme exponents."""
    product, product_error = _exact_product(a, b)
    total, total_error = _exact_sum(c, product)
    rest = _add_to_odd(total_error, product_error)
    result = np.where(rest == 0, total, total + rest)
    extreme = ~(_moderate(a) & _moderate(b) & (_moderate(c) | (c == 0)))
    if extreme.any():
        finite_factors = np.isfinite(a) & np.isfinite(b)
        result = np.where(extreme, np.where(finite_factors & np.isinf(c), c, product + c), result)
        hard = extreme & finite_factors & np.isfinite(c) & (a != 0) & (b != 0)
        result[hard] = list(map(_by_fractions, a[hard].tolist(), b[hard].tolist(), c[hard].tolist()))
    return result


def _moderate(x: Array) -> Array:
    return (abs(x) < _SAFE) & (abs(x) > 1 / _SAFE)


def _by_fractions(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _exact_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _exact_product(a: Array, b: Array) -> tuple[Array, Array]:
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _split(x: Array) -> tuple[Array, Array]:
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high


def _add_to_odd(a: Array, b: Array) -> Array:
    """The sum, with its last bit set if it is inexact, so that a later rounding sees which side it is on."""
    total, error = _exact_sum(a, b)
    inexact = (error != 0) & np.isfinite(total)
    overshot = inexact & (np.signbit(error) != np.signbit(total))
    odd: Array = (total.view(np.int64) - overshot) | inexact
    return odd.view(np.float64)

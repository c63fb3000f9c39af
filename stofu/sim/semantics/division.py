"""The three helpers around a Newton-Raphson division.

`v_div_scale` moves the operands away from the ends of the range, `v_div_fmas` takes the last step and undoes
that scaling, and `v_div_fixup` supplies the special cases. AMD's pseudocode for them does not divide
correctly as written, so the thresholds and the direction of scaling follow measurements of the hardware
(ROCm/rocm-systems#11613).
"""

from collections.abc import Callable

from stofu.sim.primitives import F16, F32, F64, Type, Value, constant, flush_denormal, fma, is_nan, select
from stofu.sim.registry import meaning
from stofu.sim.semantics._floats import (
    bias,
    exponent_field,
    invalid,
    is_infinite,
    with_quiet_bit,
    with_sign,
)
from stofu.sim.semantics._names import names

_SCALE = {F32: 2.0**64, F64: 2.0**128}
_EXTREME_RATIO = {F32: 96, F64: 768}  # between the operands' exponents


@meaning(*names("v_div_scale_f{32,64}"))
def scale_operand(x: Value, denominator: Value, numerator: Value) -> tuple[Value, Value]:
    """`x` is one of the other two. The flag says that only one of them is scaled."""
    type = x.type
    below, above = exponent_field(denominator), exponent_field(numerator)
    ratio = above - below
    huge_quotient, tiny_quotient = ratio >= _EXTREME_RATIO[type], ratio <= -_EXTREME_RATIO[type]
    tiny_reciprocal = below >= 2 * bias(type) - 1
    is_denominator = x.bits == denominator.bits

    tiny_operand = (below == 0) | (above <= type.mantissa_bits + 1)
    up = select(huge_quotient, is_denominator, select(tiny_quotient, ~is_denominator, tiny_operand))
    down = is_denominator | ~tiny_quotient
    smaller, larger = x * (1 / _SCALE[type]), x * _SCALE[type]
    scaled = select(tiny_reciprocal, select(down, smaller, x), select(up, larger, x))
    result = select((denominator == 0) | (numerator == 0), invalid(type), scaled)
    return result, huge_quotient | tiny_quotient


@meaning(*names("v_div_fmas_f{32,64}"), flush=False)
def last_step(a: Value, b: Value, c: Value, *, vcc: Value, flushes: Callable[[Type], bool]) -> Value:
    """`a * b + c`. Where VCC is set, it is scaled away from 1, and still rounded only once."""
    type, scale = a.type, _SCALE[a.type]
    total = fma(a, b, c)
    # Scaling down into the denormals rounds again. If that is a tie, what the first rounding lost decides it.
    second_error = total - total * (1 / scale) * scale
    first_error = fma(a, b, c - total)
    is_tie = abs(second_error) == scale / 2 * 2.0 ** (1 - bias(type) - type.mantissa_bits)
    is_past_tie = is_tie & select(second_error > 0, first_error > 0, first_error < 0)
    small = select(is_past_tie, total + second_error, total) * (1 / scale)
    result = select(vcc, select(abs(c) < 2, small, total * scale), total)
    return flush_denormal(result) if flushes(type) else result


@meaning(*names("v_div_fixup_f{16,32,64}"))
def fix_special_cases(quotient: Value, denominator: Value, numerator: Value) -> Value:
    type = quotient.type
    is_zero = is_infinite(denominator) | (numerator == 0)
    is_huge = is_infinite(numerator) | (denominator == 0)
    infinity = constant(float("inf"), type)

    magnitude = select(is_nan(quotient), infinity, quotient)  # only overflow makes a NaN of ordinary operands
    if type is not F16:
        ratio = exponent_field(numerator) - exponent_field(denominator)
        magnitude = select(ratio < -bias(type) - type.mantissa_bits, 0, magnitude)
    magnitude = select(is_huge, infinity, select(is_zero, 0, magnitude))
    result = select(is_zero & is_huge, invalid(type), with_sign(magnitude, numerator.bits ^ denominator.bits))
    for operand in (denominator, numerator):
        result = select(is_nan(operand), with_quiet_bit(operand), result)
    return result

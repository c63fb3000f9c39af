"""Arithmetic."""

from stofu.sim.primitives import U32, Value, fma, select
from stofu.sim.registry import Results, meaning


@meaning("v_fmac_f32", "v_fmac_f16", "s_fmac_f32", "v_pk_fmac_f16")
def multiply_accumulate(a: Value, b: Value, *, old: Value) -> Value:
    return fma(a, b, old)


@meaning("v_add_co_u32")
def add_with_carry_out(a: Value, b: Value, *, clamp: bool) -> tuple[Value, Value]:
    total = a + b
    carry = total < a
    return select(carry, U32.highest, total) if clamp else total, carry


@meaning("s_and_b32", "s_and_b64")
def scalar_and(a: Value, b: Value) -> Results:
    both = a & b
    return Results(both, scc=both != 0)

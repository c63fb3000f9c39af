"""Dot products of the small numbers packed in two registers."""

from collections.abc import Mapping
from functools import reduce
from operator import add

from stofu.sim.primitives import F16, F32, F64, I32, Type, Value, flush_denormal
from stofu.sim.registry import meaning
from stofu.sim.semantics._integers import fields, wrap_or_saturate
from stofu.sim.semantics._small_floats import BYTE_FLOATS, from_bfloat16, to_bfloat16, unpack

SUM_BOUND = (
    "summed in f64 and rounded once; no bound is published, and captured dot products are within 2 ULP"
)


def signed_sources(modifiers: Mapping[str, int]) -> tuple[bool, bool]:
    """On `iu` instructions, `neg_lo` says which of the first two sources are signed."""
    signs = modifiers.get("neg_lo", 0)
    return bool(signs & 1), bool(signs & 2)


def modified_addend(c: Value, modifiers: Mapping[str, int]) -> Value:
    """A float addend has no halves, so `neg_hi` takes its magnitude and `neg_lo` negates it."""
    c = abs(c) if modifiers.get("neg_hi", 0) & 4 else c
    return -c if modifiers.get("neg_lo", 0) & 4 else c


def _define_integer(count: int, width: int) -> None:
    @meaning(f"v_dot{count}_u32_u{width}", f"v_dot{count}_i32_iu{width}")
    def dot(
        a: Value, b: Value, c: Value, *, result: Type, clamp: bool, modifiers: Mapping[str, int]
    ) -> Value:
        a_signed, b_signed = signed_sources(modifiers) if result is I32 else (False, False)
        pairs = zip(fields(a, width, is_signed=a_signed), fields(b, width, is_signed=b_signed), strict=True)
        products = reduce(add, (x.view(result) * y.view(result) for x, y in pairs))
        return wrap_or_saturate(add, (products, c.view(result)), result, clamp)


_define_integer(4, 8)
_define_integer(8, 4)


def _float_dot(a: Value, a_format: str, b: Value, b_format: str, c: Value) -> Value:
    pairs = zip(unpack(a, a_format), unpack(b, b_format), strict=True)
    return reduce(add, (x.to(F64) * y.to(F64) for x, y in pairs), c.to(F64))


def _define_single(mnemonic: str, a_format: str, b_format: str) -> None:
    @meaning(mnemonic, bound=SUM_BOUND, flush=False)
    def dot(a: Value, b: Value, c: Value, *, clamp: bool, modifiers: Mapping[str, int]) -> Value:
        """The hardware ignores `clamp`."""
        return _float_dot(a, a_format, b, b_format, modified_addend(c, modifiers)).to(F32)


def _define_dual(format: str) -> None:
    @meaning(f"v_dual_dot2acc_f32_{format}", bound=SUM_BOUND, flush=False)
    def accumulate(a: Value, b: Value, *, old: Value) -> Value:
        return _float_dot(a, format, b, format, old).to(F32)


for _format in ("f16", "bf16"):
    _define_single(f"v_dot2_f32_{_format}", _format, _format)
    _define_dual(_format)
for _a_format in BYTE_FLOATS:
    for _b_format in BYTE_FLOATS:
        _define_single(f"v_dot4_f32_{_a_format}_{_b_format}", _a_format, _b_format)


@meaning("v_dot2_f16_f16", bound=SUM_BOUND, flush=False)
def dot_of_halves(a: Value, b: Value, c: Value) -> Value:
    return _float_dot(a, "f16", b, "f16", c).to(F16)


@meaning("v_dot2_bf16_bf16", bound=SUM_BOUND, flush=False)
def dot_of_bfloat16(a: Value, b: Value, c: Value) -> Value:
    """It flushes denormals in every mode."""
    pairs = zip(unpack(a, "bf16"), unpack(b, "bf16"), strict=True)
    products = (flush_denormal(x).to(F64) * flush_denormal(y).to(F64) for x, y in pairs)
    return to_bfloat16(
        flush_denormal(reduce(add, products, flush_denormal(from_bfloat16(c)).to(F64)).to(F32))
    )

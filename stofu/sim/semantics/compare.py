"""Comparisons. The tables say whether the answer goes to a lane mask, EXEC or SCC."""

from collections.abc import Callable
from operator import eq, ge, gt, le, lt, ne

from stofu.sim.primitives import U32, Value, is_nan, select
from stofu.sim.registry import meaning
from stofu.sim.semantics._floats import infinity_bits, quiet_bit
from stofu.sim.semantics._integers import signed
from stofu.sim.semantics._names import names

_Relation = Callable[[Value, Value], Value]

_ORDERS: dict[str, _Relation] = {"lt": lt, "le": le, "gt": gt, "ge": ge, "eq": eq}
_ON_FLOATS: dict[str, _Relation] = {
    **_ORDERS,
    "lg": lambda a, b: (a < b) | (a > b),
    "o": lambda a, b: ~(is_nan(a) | is_nan(b)),
}


def _define(relation: _Relation, *patterns: str, negated: bool = False) -> None:
    @meaning(*names(*patterns))
    def compare(a: Value, b: Value, *, clamp: bool) -> Value:
        """`clamp` only makes a NaN raise an exception."""
        return ~relation(a, b) if negated else relation(a, b)


for _name, _relation in _ORDERS.items():
    _define(_relation, f"v_cmp{{,x}}_{_name}_{{u,i}}{{16,32,64}}", f"s_cmp_{_name}_{{u,i}}32")
_define(eq, "s_cmp_eq_u64")
_define(ne, "v_cmp{,x}_ne_{u,i}{16,32,64}", "s_cmp_lg_{u32,i32,u64}")

for _name, _relation in _ON_FLOATS.items():
    _opposite = "u" if _name == "o" else f"n{_name}"
    for _spelling, _negated in ((_name, False), (_opposite, True)):
        _vector, _scalar = f"v_cmp{{,x}}_{_spelling}_f{{16,32,64}}", f"s_cmp_{_spelling}_f{{16,32}}"
        _define(_relation, _vector, _scalar, negated=_negated)


@meaning(*names("v_cmp{,x}_class_f{16,32,64}"), flush=False)
def is_of_class(x: Value, classes: Value) -> Value:
    """Bits 0 and 1 ask for signalling and quiet NaNs. Bits 2 to 9 run from -infinity to +infinity."""
    magnitude, infinity = abs(x).bits, infinity_bits(x.type)
    limits = (1, 1 << x.type.mantissa_bits, infinity)  # the least denormal, normal and infinite
    denormal, normal, infinite = ((magnitude >= limit).to(U32) for limit in limits)
    size = denormal + normal + infinite
    number = select(signed(x) < 0, 5 - size, 6 + size)
    nan = (magnitude >= infinity | quiet_bit(x.type)).to(U32)
    return (classes.bits >> select(magnitude > infinity, nan, number) & 1) != 0

"""Between builtin attributes and plain Python values, for descriptors, metadata and options."""

from collections.abc import Mapping
from typing import Any

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute

from stofu.errors import StofuError


def from_python(value: object) -> Attribute:
    match value:
        case None:
            return UnitAttr()
        case bool():
            return BoolAttr.from_bool(value)
        case int():
            return IntegerAttr(value, i64 if -(2**63) <= value < 2**63 else value.bit_length() + 1)
        case float():
            return FloatAttr(value, f64)
        case str():
            return StringAttr(value)
        case list() | tuple():
            return ArrayAttr(map(from_python, value))
        case Mapping():
            return DictionaryAttr({str(key): from_python(each) for key, each in value.items()})
    raise StofuError(f"{value!r} cannot be stored in an attribute")


def to_python(attribute: Attribute | None) -> Any:
    match attribute:
        case None | UnitAttr():
            return None
        case IntegerAttr():
            return bool(attribute.value.data) if attribute.type == i1 else attribute.value.data
        case FloatAttr():
            return attribute.value.data
        case StringAttr():
            return attribute.data
        case ArrayAttr():
            return [to_python(each) for each in attribute]
        case DictionaryAttr():
            return {key: to_python(each) for key, each in attribute.data.items()}
    raise StofuError(f"expected a number, string, list or dictionary, found {attribute}")

"""Distances between labels that have been read already, for the directives that cannot wait for a layout."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation

from stofu.dialects.code import LabelOp
from stofu.dialects.instructions import GfxOp
from stofu.dialects.locations import location_of
from stofu.dialects.sections import AlignOp, ValuesOp
from stofu.errors import StofuError
from stofu.isa.expression import Expression, Name, names_in, require_constant, substitute
from stofu.isa.target import Target

# Two unrelated placements of the sections. A value that is the same in both depends on distances alone.
_SPACINGS = (0x1_0000_0000, 0x3_5555_5555)


@dataclass
class _Cursor:
    stretch: int
    """Numbers a run of ops whose sizes are all known."""
    offset: int = 0
    measured: int = 0
    """How many of the section's ops."""
    is_from_start: bool = True
    """Whether `offset` is the true one in the section, which alignment depends on."""


class Distances:
    """Measures only when it is asked to, and each op once."""

    def __init__(self, sections: Mapping[tuple[Any, ...], list[Operation]]):
        self._sections = sections
        self._cursors: dict[tuple[Any, ...], _Cursor] = {}
        self._labels: dict[str, tuple[int, int]] = {}
        self._stretches = 0

    def constant(self, expression: Expression, target: Target) -> int:
        for header, ops in self._sections.items():
            if header not in self._cursors:
                self._cursors[header] = _Cursor(self._new_stretch())
            self._measure(ops, self._cursors[header], target)
        for name in names_in(expression):
            if name.text not in self._labels or name.specifier:
                return require_constant(name)
        first, second = (self._value(expression, spacing) for spacing in _SPACINGS)
        if first != second:
            raise StofuError("expected a constant, but this depends on an address that is not known yet")
        return first

    def _value(self, expression: Expression, spacing: int) -> int:
        def address_of(name: Name) -> int:
            stretch, offset = self._labels[name.text]
            return stretch * spacing + offset

        return require_constant(substitute(expression, address_of))

    def _new_stretch(self) -> int:
        self._stretches += 1
        return self._stretches

    def _measure(self, ops: list[Operation], cursor: _Cursor, target: Target) -> None:
        for op in ops[cursor.measured :]:
            if isinstance(op, LabelOp):
                self._labels[op.text] = cursor.stretch, cursor.offset
            elif isinstance(op, GfxOp):
                cursor.offset += _size_of(op, target)
            elif isinstance(op, ValuesOp):
                is_known = cursor.is_from_start or not isinstance(op, AlignOp)
                size = op.size_at(cursor.offset) if is_known else None
                if size is None:
                    cursor.stretch, cursor.is_from_start = self._new_stretch(), False
                cursor.offset += size or 0
        cursor.measured = len(ops)


def _size_of(op: GfxOp, target: Target) -> int:
    """The wave size is not known yet. It decides whether an instruction is valid, but not its size."""
    with suppress(StofuError):
        return target.resolve(op.instruction, 64).size
    try:
        return target.resolve(op.instruction, 32).size
    except StofuError as error:
        raise error.at(location_of(op)) from None

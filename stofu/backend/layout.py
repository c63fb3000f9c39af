"""Gives a module addresses and bytes, as assembling and linking it would."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from stofu.dialects.code import CodeOp
from stofu.dialects.instructions import GfxOp
from stofu.isa.resolved import Resolved


@dataclass(frozen=True)
class LoadedSection:
    name: str
    address: int
    data: bytes
    writable: bool
    executable: bool


@dataclass(frozen=True, slots=True)
class Placed:
    """An instruction at its address."""

    op: GfxOp
    resolved: Resolved
    address: int
    values: Mapping[str, int]
    """By the text of each Symbolic operand: the literal word, or a branch's signed offset in words."""
    next_address: int
    """Where a wave goes on: past the instruction and any `s_nop` padding after it."""


@dataclass(frozen=True)
class Image:
    sections: tuple[LoadedSection, ...]
    symbols: Mapping[str, int]
    instructions: Mapping[int, Placed]
    """By address, ascending. An address in padding is absent: see `landing`."""
    entries: Mapping[CodeOp, int]
    """Where each kernel and function starts."""
    landing: Mapping[int, int]
    """For the start of `s_nop` padding, such as a label before an alignment, the address after it."""

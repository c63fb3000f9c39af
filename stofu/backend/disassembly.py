"""Sweeps machine code into ops, and finds the addresses that it computes from the program counter."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from stofu.backend.decode import decode
from stofu.backend.encode import encode
from stofu.backend.program import FILL_IDLE_KEY
from stofu.dialects.instructions import GfxOp
from stofu.dialects.locations import file_location
from stofu.dialects.sections import DataOp
from stofu.isa.instruction import Instruction
from stofu.isa.operands import Plain, Register, Symbolic, plain
from stofu.isa.resolved import Argument, Resolved
from stofu.isa.target import Target

_LONGEST = 16


@dataclass(slots=True)
class Piece:
    """An instruction, or a word that is none."""

    offset: int
    data: bytes
    op: Operation
    resolved: Resolved | None = None

    @property
    def end(self) -> int:
        return self.offset + len(self.data)

    @property
    def literal(self) -> Argument | None:
        halves = [self.resolved, self.resolved.dual] if self.resolved else []
        return next((each for half in halves if half for each in half.arguments if each.literal), None)

    @property
    def is_padding(self) -> bool:
        return not any(self.data) or bool(self.resolved and self.resolved.flags & {"Nop", "Padding"})

    def name_literal(self, text: str) -> None:
        literal = self.literal
        assert literal and isinstance(self.op, GfxOp)

        def named(operand: Plain) -> Plain:
            return Symbolic(text) if operand == plain(literal.operand) else operand

        self.op = self.op.with_instruction(self.op.instruction.map_operands(named))


def sweep(
    target: Target, data: bytes, wave_size: int, file: str, start: int = 0, address: int = 0
) -> list[Piece]:
    """`data` lies at offset `start` of a section at `address`. An op's location is `file+address`."""
    pieces, offset = [], 0
    decoded: dict[bytes, tuple[Instruction, int] | None] = {}  # padding repeats
    while offset < len(data):
        location = file_location(f"{file}+{address + start + offset:#x}", 0, 0)
        window = data[offset : offset + _LONGEST]
        if window not in decoded:
            decoded[window] = decode(target, window, 0, wave_size)
        if found := decoded[window]:
            op = GfxOp.of(found[0], location)
            pieces.append(
                Piece(start + offset, data[offset : offset + found[1]], op, op.resolve(target, wave_size))
            )
        else:
            word = data[offset : offset + 4]
            values = ("i32", int.from_bytes(word, "little")) if len(word) == 4 else ("i8", *word)
            pieces.append(Piece(start + offset, word, DataOp.of(*values, location=location)))
        offset += len(pieces[-1].data)
    return pieces


def all_fill_idle_sources(pieces: list[Piece]) -> bool:
    """Whether the whole module can say so. If only some instructions do, those are marked instead."""

    def differs(piece: Piece, *, fill_idle: bool) -> bool:
        wide = piece.resolved if len(piece.data) > 4 else None
        return wide is not None and encode(wide, lambda _: 0, fill_idle=fill_idle) != piece.data

    filled = [piece for piece in pieces if differs(piece, fill_idle=False)]
    if filled and not any(differs(piece, fill_idle=True) for piece in pieces):
        return True
    for piece in filled:
        piece.op.attributes[FILL_IDLE_KEY] = UnitAttr()
    return False


class Sum(NamedTuple):
    """`s_getpc_b64`, an add of a literal to the low word, and an add with carry to the high word."""

    origin: int
    """The offset that `s_getpc_b64` gave."""
    low: Piece
    high: Piece
    distance: int


def _added(resolved: Resolved, register: Register) -> int | None:
    """The constant that this instruction adds to the register, if that is what it does."""
    others = [each for each in resolved.sources if each.operand != register]
    return others[0].bits if resolved.flags >= {"SALU", "Add"} and len(others) == 1 else None


def counter_sums(pieces: list[Piece]) -> Iterator[Sum]:
    counters: dict[Register, int] = {}
    carry: tuple[Register, int, Piece, int] | None = None
    for piece in pieces:
        resolved = piece.resolved
        if resolved is None or resolved.flags & {"Branch", "IndirectBranch", "Call", "EndProgram"}:
            counters, carry = {}, None
            continue
        takes_carry = "scc" in resolved.spec.implicit_reads
        if carry and takes_carry and (high := _added(resolved, carry[0])) is not None:
            yield Sum(carry[1], carry[2], piece, ((high << 32 | carry[3]) + 2**63) % 2**64 - 2**63)
        if "scc" in resolved.spec.implicit_writes:
            carry = None
        written = [each.operand for each in resolved.destinations if isinstance(each.operand, Register)]
        for register, origin in list(counters.items()):
            if piece.literal and not takes_carry and (low := _added(resolved, register)) is not None:
                carry = replace(register, index=register.index + 1), origin, piece, low
            if any(register.overlaps(each) for each in written):
                del counters[register]
        if "GetPC" in resolved.flags and written:
            counters[written[0].part(0)] = piece.end

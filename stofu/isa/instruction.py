"""An instruction as written, before any target has looked at it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from stofu.isa.operands import Fields, Modified, Operand, Plain, Register, plain

ModifierValue: TypeAlias = int | str | tuple[int | str, ...] | Fields | None
"""`clamp` is None, `offset:16` an int, `th:TH_LOAD_NT` a str, `op_sel:[0,1]` a tuple, a swizzle Fields."""


@dataclass(frozen=True, slots=True)
class Instruction:
    name: str
    """A lower-case mnemonic without its encoding suffix, or a logical name."""
    operands: tuple[Operand, ...] = ()
    """In assembly order."""
    modifiers: tuple[tuple[str, ModifierValue], ...] = ()
    suffix: str = ""
    """The encoding asked for: `e32`, `e64`, `dpp`, `e64_dpp` or `sdwa`. Empty means the shortest."""
    dual: Instruction | None = None
    """The second half of a VOPD pair."""

    def plain_operands(self) -> Iterator[Plain]:
        """The operands of both halves, without input modifiers."""
        yield from map(plain, self.operands)
        if self.dual:
            yield from self.dual.plain_operands()

    def registers(self) -> list[Register]:
        return [operand for operand in self.plain_operands() if isinstance(operand, Register)]

    def map_operands(self, change: Callable[[Plain], Plain]) -> Instruction:
        """The same instruction, modifiers and all, on other operands."""
        operands = tuple(
            replace(each, operand=change(each.operand)) if isinstance(each, Modified) else change(each)
            for each in self.operands
        )
        dual = self.dual.map_operands(change) if self.dual else None
        return Instruction(self.name, operands, self.modifiers, self.suffix, dual)

    def map_registers(self, change: Callable[[Register], Register]) -> Instruction:
        return self.map_operands(lambda each: change(each) if isinstance(each, Register) else each)

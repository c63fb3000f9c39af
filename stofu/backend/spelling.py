"""LLVM reads a file either with `.l` and `.h` on every 16-bit VGPR operand, or with neither."""

from __future__ import annotations

from dataclasses import replace

from stofu.backend.program import Program
from stofu.dialects.instructions import GfxOp
from stofu.isa.instruction import Instruction
from stofu.isa.operands import Modified, Operand, Register, plain
from stofu.isa.resolved import Resolved


def needs_halves(program: Program) -> bool:
    ops = (op for chunk in program.chunks() for op in chunk.ops if isinstance(op, GfxOp))
    return any(getattr(plain(each), "half", "") for op in ops for each in op.instruction.operands)


def spelt_for_llvm(instruction: Instruction, resolved: Resolved) -> Instruction:
    """The same instruction with a half on each operand that takes one."""
    if len(resolved.arguments) < len(instruction.operands):
        return instruction
    operands: list[Operand] = list(instruction.operands)
    for n, (operand, argument) in enumerate(zip(operands, resolved.arguments, strict=False)):
        register = plain(operand)
        if argument.slot.takes_half and isinstance(register, Register) and register.bank == "v":
            bit = 3 if argument.slot.is_destination else int(argument.slot.position[1:])
            half = register.h if resolved.modifiers.get("op_sel", 0) >> bit & 1 else register.l
            operands[n] = replace(operand, operand=half) if isinstance(operand, Modified) else half
    return replace(instruction, operands=tuple(operands))

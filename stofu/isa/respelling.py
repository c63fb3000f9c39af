"""Applies `DEF_RESPELL`, which turns the words of logical instructions into those of a target."""

from __future__ import annotations

from dataclasses import replace

from stofu.isa.instruction import Instruction
from stofu.isa.operand_reader import Modifier
from stofu.isa.operands import Int, Operand, Special
from stofu.isa.spec import Spec
from stofu.isa.syntax import format_ir, parse_ir
from stofu.isa.target import Target


def respelt(instruction: Instruction, target: Target) -> Instruction:
    """Where several records have a word, the first that fits the row's flags is used."""
    if not target.respellings:
        return instruction
    spec = target.spec(instruction.name)
    fitting = [each.words for each in reversed(target.respellings) if each.flags <= spec.flags]
    words = {old: new for each in fitting for old, new in each.items()}
    if not words:
        return instruction
    modifiers: list[Modifier] = []
    for modifier in instruction.modifiers:
        text = format_ir(Instruction("", (), (modifier,))).strip()
        modifiers += parse_ir("", words[text]).modifiers if text in words else [modifier]
    operands = [new for each in instruction.operands for new in _respelt_operand(each, words)]
    return _with_one_offset(replace(instruction, operands=tuple(operands), modifiers=tuple(modifiers)), spec)


def _respelt_operand(operand: Operand, words: dict[str, str]) -> tuple[Operand, ...]:
    if isinstance(operand, Special) and operand.name in words:
        return parse_ir("", words[operand.name]).operands
    return (operand,)


def _with_one_offset(instruction: Instruction, spec: Spec) -> Instruction:
    """Where `null offset:8` became `0 offset:8` and the last operand is itself an offset, it becomes 8."""
    slots, offset = spec.forms[0].slots, dict(instruction.modifiers).get("offset")
    ends_in_zero = bool(slots) and "IMM" in slots[-1].options and instruction.operands[-1:] == (Int(0),)
    if not ends_in_zero or not isinstance(offset, int):
        return instruction
    others = tuple(each for each in instruction.modifiers if each != ("offset", offset))
    return replace(instruction, operands=(*instruction.operands[:-1], Int(offset)), modifiers=others)

"""Rules between operands that few instructions have. An operand option in the tables asks for each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from stofu.errors import StofuError
from stofu.isa.operands import Register, Special
from stofu.isa.resolved import Argument
from stofu.isa.spec import Slot
from stofu.isa.verify.modifiers import select_bit

Check = Callable[[Sequence[Argument], Mapping[str, int]], None]
"""Raises an error whose message goes on from the instruction's name."""


def _registers_with(option: str, arguments: Sequence[Argument]) -> list[Register]:
    operands = (each.operand for each in arguments if option in each.slot.options)
    return [each for each in operands if isinstance(each, Register)]


def _check_one_bank(arguments: Sequence[Argument], _: Mapping[str, int]) -> None:
    """One bit of the encoding chooses between VGPRs and AGPRs for all of these operands."""
    registers = _registers_with("ACC", arguments)
    if len({each.bank for each in registers}) > 1:
        raise StofuError(f"needs {' and '.join(map(str, registers))} to be all VGPRs or all AGPRs")


def _check_tied(arguments: Sequence[Argument], _: Mapping[str, int]) -> None:
    result = arguments[0].operand
    for source in _registers_with("TIED", arguments):
        if isinstance(result, Register) and source != result and source.overlaps(result):
            raise StofuError(f"needs {source} to be its destination {result}, or clear of it")


def _check_low(arguments: Sequence[Argument], modifiers: Mapping[str, int]) -> None:
    high = modifiers.get("op_sel", 0) | modifiers.get("op_sel_hi", 0)
    for slot, operand, *_ in arguments:
        is_scalar = operand.bank != "v" if isinstance(operand, Register) else isinstance(operand, Special)
        if (
            "LOW" in slot.options
            and is_scalar
            and operand != Special("null")
            and high & select_bit(slot.position)
        ):
            raise StofuError(f"reads only the low half of {operand}, so its op_sel and op_sel_hi must be 0")


_BY_OPTION: dict[str, Check] = {"ACC": _check_one_bank, "TIED": _check_tied, "LOW": _check_low}


def checks_for(slots: Sequence[Slot]) -> tuple[Check, ...]:
    return tuple(check for option, check in _BY_OPTION.items() if any(option in s.options for s in slots))

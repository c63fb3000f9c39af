"""Virtual registers and labels in straight lists of ops: finding, renaming and copying them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from xdsl.ir import Operation

from stofu.dialects.code import LabelOp
from stofu.dialects.instructions import InstructionOp
from stofu.isa.operands import Plain, Register, Symbolic
from stofu.isa.target import Target

_NAME = re.compile(r"(?<![\w.$@])[A-Za-z_.$][\w.$]*")


def registers_in(ops: Iterable[Operation]) -> Iterator[Register]:
    for op in ops:
        if isinstance(op, InstructionOp):
            yield from op.instruction.registers()


def clusters(registers: Iterable[Register]) -> list[list[Register]]:
    """Groups of registers that overlap, and so must move together. In order of bank and index."""
    groups: list[list[Register]] = []
    bank, end = "", 0
    for register in sorted(set(registers), key=lambda each: (each.bank, each.index, each.count, each.half)):
        if register.bank != bank or register.index >= end:
            groups.append([])
            bank, end = register.bank, 0
        groups[-1].append(register)
        end = max(end, register.end)
    return groups


def aligning_offset(cluster: list[Register], lowest: int, target: Target) -> int:
    """The first offset from `lowest` that aligns the whole cluster. `lowest` if none does."""
    steps = {each.index: target.arch.alignment(each.bank, each.count) for each in sorted(cluster, key=_count)}
    candidates = range(lowest, lowest + max(steps.values()))
    return next((n for n in candidates if all((i + n) % step == 0 for i, step in steps.items())), lowest)


def _count(register: Register) -> int:
    return register.count


class Names:
    """Hands out virtual registers and labels that some code does not use yet."""

    def __init__(self, target: Target):
        self._target = target
        self._ends: defaultdict[str, int] = defaultdict(int)
        self._labels: dict[str, int] = {}

    def note(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if isinstance(op, LabelOp):
                self._labels.setdefault(op.text, 0)
            self.note_registers(registers_in([op]))

    def note_registers(self, registers: Iterable[Plain]) -> None:
        for register in registers:
            if isinstance(register, Register) and register.virtual:
                self._ends[register.bank] = max(self._ends[register.bank], register.end)

    def register(self, bank: str, count: int = 1) -> Register:
        wanted = Register(bank, 0, count, virtual=True)
        return replace(wanted, index=self.offset_for([wanted]))

    def offset_for(self, cluster: list[Register]) -> int:
        """Claims room for a cluster, and returns what to add to its indexes."""
        bank = cluster[0].bank
        offset = aligning_offset(cluster, self._ends[bank] - cluster[0].index, self._target)
        self._ends[bank] = offset + max(register.end for register in cluster)
        return offset

    def label(self, stem: str) -> str:
        name = stem
        while name in self._labels:
            self._labels[stem] += 1
            name = f"{stem}_{self._labels[stem]}"
        self._labels[name] = 0
        return name


def copy_ops(
    ops: Iterable[Operation], names: Names, rename: Callable[[Register], Register] = lambda same: same
) -> list[Operation]:
    """Copies with other registers, and with new names for the labels that `names` knows already."""
    ops = list(ops)
    labels = {op.text: names.label(op.text) for op in ops if isinstance(op, LabelOp)}

    def change(operand: Plain) -> Plain:
        if isinstance(operand, Symbolic):
            return Symbolic(_NAME.sub(lambda name: labels.get(name[0], name[0]), operand.text))
        return rename(operand) if isinstance(operand, Register) else operand

    def copy(op: Operation) -> Operation:
        if isinstance(op, InstructionOp):
            return op.with_instruction(op.instruction.map_operands(change))
        return LabelOp.of(labels[op.text], op.location) if isinstance(op, LabelOp) else op.clone()

    return [copy(op) for op in ops]

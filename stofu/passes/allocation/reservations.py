"""The registers that calls and indirect accesses put off limits, since liveness cannot see into those."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from xdsl.ir import Operation

from stofu.analysis.control_flow import ControlFlow
from stofu.analysis.editing import Editor, editors
from stofu.dialects.code import KernelOp
from stofu.dialects.locations import error_at

_CALLER_SAVED = {"v": 40, "s": 30, "a": 32}
"""LLVM's calling convention lets a function overwrite this many of each bank's first registers."""


class Reservations:
    """Code that is linked by calls shares no register but those that it names itself."""

    def __init__(self, editors: Sequence[Editor]):
        self.editors = editors
        self._by_symbol = {editor.code.symbol: editor for editor in editors}

    @classmethod
    def around(cls, editor: Editor) -> Reservations:
        """Looks at the rest of the module only if it matters."""
        root = editor.code.get_toplevel_object()
        alone = isinstance(editor.code, KernelOp) and not any(each.outside for each in editor.flow.blocks)
        return cls([editor] if alone or not isinstance(root, Operation) else editors(root))

    def callees_of(self, editor: Editor) -> list[Editor]:
        """At any depth."""
        callees = _closure([self._by_symbol[editor.code.symbol]], self._callees.__getitem__)
        return sorted(callees, key=lambda each: each.code.symbol)

    def of(self, editor: Editor, bank: str) -> int:
        """As a bit set."""
        own = self._by_symbol[editor.code.symbol]
        callees, callers = set(self.callees_of(own)), _closure([own], self._callers.__getitem__)
        self._require_known(own, callees)
        reserved = _indexed(editor.flow, bank)
        for other in (callers | callees | _closure(callers, self._callees.__getitem__)) - {own}:
            reserved |= _named(other.flow, bank) | _indexed(other.flow, bank)
        if not callers and not isinstance(editor.code, KernelOp):
            reserved |= -1 << _CALLER_SAVED[bank]
        return reserved

    @cached_property
    def _callees(self) -> dict[Editor, list[Editor]]:
        """A call through a pointer may reach any function."""
        functions = [each for each in self.editors if not isinstance(each.code, KernelOp)]
        callees = {}
        for editor in self.editors:
            symbols = {symbol for block in editor.flow.blocks for symbol in block.outside}
            named = [self._by_symbol[symbol] for symbol in symbols if symbol in self._by_symbol]
            callees[editor] = named + functions if "" in symbols else named
        return callees

    @cached_property
    def _callers(self) -> dict[Editor, list[Editor]]:
        callers: dict[Editor, list[Editor]] = {editor: [] for editor in self.editors}
        for caller, callees in self._callees.items():
            for callee in callees:
                callers[callee].append(caller)
        return callers

    def _require_known(self, own: Editor, callees: set[Editor]) -> None:
        for flow in (each.flow for each in self.editors if each is own or each in callees):
            for block in flow.blocks:
                if any(symbol not in self._by_symbol for symbol in block.outside):
                    problem = "it is not known which registers the code that this leads to uses"
                    raise error_at(flow.ops[block.span[-1]], f"cannot allocate registers: {problem}")
        if own in callees:
            raise error_at(own.code, f"cannot allocate registers: {own.code.symbol} is recursive")


def _closure(starts: Iterable[Editor], following: Callable[[Editor], list[Editor]]) -> set[Editor]:
    """What one step or more reaches."""
    reached: set[Editor] = set()
    pending = list(starts)
    while pending:
        new = set(following(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def _named(flow: ControlFlow, bank: str) -> int:
    bits = 0
    for register in {register for op in flow.ops for register in op.instruction.registers()}:
        if register.bank == bank and not register.virtual:
            bits |= (1 << register.count) - 1 << register.index
    return bits


def _indexed(flow: ControlFlow, bank: str) -> int:
    """M0 can pick any register that the kernel had before allocation: those that it names or declares."""
    indirect = [
        op for op, each in zip(flow.ops, flow.resolved, strict=True) if "IndirectRegister" in each.flags
    ]
    operands = [(op, each) for op in indirect for each in op.instruction.registers() if each.bank == bank]
    for op, register in operands:
        if register.virtual:
            raise error_at(
                op, f"cannot allocate {register}: an access indexed by M0 needs physical registers"
            )
    if not operands:
        return 0
    descriptor = flow.code.descriptor if isinstance(flow.code, KernelOp) else None
    declared = (descriptor or {}).get(f"next_free_{bank}gpr", 0)
    return (1 << max(_named(flow, bank).bit_length(), min(declared, flow.target.arch.limit(bank)))) - 1

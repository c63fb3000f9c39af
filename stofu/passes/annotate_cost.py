"""Copies the tables' costs onto the IR, where the assembly printer shows them as comments.

A function's totals are plain sums over its text. They ignore loops and overlap.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from stofu.dialects.attributes import from_python
from stofu.dialects.code import code_in
from stofu.isa.spec import Cost


@dataclass(frozen=True)
class AnnotateCost(ModulePass):
    """Put cycles and latency on each instruction, and their totals on the kernel."""

    name = "stofu-annotate-cost"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for code in code_in(op):
            cycles = latency = 0
            for instruction, resolved in code.instructions():
                _annotate(instruction, resolved.cost)
                cycles += resolved.cost.cycles
                latency += resolved.cost.latency
            _annotate(code, Cost(cycles, latency))


def _annotate(op: Operation, cost: Cost) -> None:
    op.attributes.update(cycles=from_python(cost.cycles), latency=from_python(cost.latency))

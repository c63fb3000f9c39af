"""Makes up to three versions of each kernel, and keeps the one with the fewest estimated cycles.

1. The code in its own order, with any missing waits. This is why tuned code does not get worse.
2. The code scheduled on the registers that it has.
3. The code on virtual registers: cleaned up, scheduled within the register budget, allocated afresh, and
   scheduled again to form VOPD pairs. If allocation needs more than the budget, it is scheduled more tightly.

Code that comes with virtual registers has only the third. The version kept then gets its hazard remedies,
clauses and delay hints, so it is ready to run.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stofu.analysis.cycles import Estimate
from stofu.analysis.editing import Editor, editors
from stofu.analysis.occupancy import has_virtual_registers, registers_used
from stofu.dialects.code import KernelOp
from stofu.errors import StofuError
from stofu.files import collector_paused
from stofu.passes._remarks import remark
from stofu.passes._rewriting import can_edit, side_entrances
from stofu.passes.allocate_registers import allocate
from stofu.passes.eliminate_dead_code import eliminate_dead_code
from stofu.passes.eliminate_unreachable_code import eliminate_unreachable_code
from stofu.passes.fix_hazards import fix_hazards
from stofu.passes.insert_delays import insert_delays
from stofu.passes.insert_waits import insert_waits
from stofu.passes.peephole import apply_peepholes
from stofu.passes.propagate_copies import propagate_copies
from stofu.passes.scheduling.budget import Budget, budget_for, check_max_vgprs
from stofu.passes.scheduling.clauses import form_clauses
from stofu.passes.scheduling.regions import reorder
from stofu.passes.scheduling.scaffolding import strip
from stofu.passes.virtualize_registers import virtualize

_HEADROOM = (0.03, 0.12, 0.3)
"""The shares of the budget that each try leaves free, since ranges do not pack perfectly."""


@dataclass(frozen=True)
class Optimize(ModulePass):
    """Clean up, schedule and allocate, then add waits, hazard remedies and hints."""

    name = "stofu-optimize"

    max_vgprs: int | None = None
    """The most VGPRs that a kernel may use. By default, as many as keep its occupancy."""
    fast_math: bool = False
    """Allow the peephole rules that change floating-point results."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_max_vgprs(self.max_vgprs)
        with collector_paused():
            every = editors(op)
            entrances = side_entrances([editor.flow for editor in every])
            # Functions come first, so that each kernel is counted with the registers that its callees took.
            for editor in sorted(every, key=lambda each: isinstance(each.code, KernelOp)):
                editor.flow.target.require("Lint")
                if obstacle := entrances.get(editor.flow):
                    remark(obstacle.op, f"{editor.code.symbol} is left alone: {obstacle.reason}")
                elif can_edit(editor):
                    self._optimize(editor)
                elif allocate(editor, self.max_vgprs):
                    insert_waits(editor)
                    fix_hazards(editor)

    def _optimize(self, editor: Editor) -> None:
        original = _Version(editor)
        try:
            editor = min(self._versions(editor), key=_Version.merit).restore()
        except StofuError:
            original.restore()
            raise
        fix_hazards(editor)
        form_clauses(editor)
        insert_delays(editor)

    def _versions(self, editor: Editor) -> Iterator[_Version]:
        flow, original = editor.flow, _Version(editor)
        budget = budget_for(flow, self.max_vgprs)
        usable = not has_virtual_registers(flow) and registers_used(flow.ops, "v") <= budget.vgprs
        if usable:
            insert_waits(editor)
            yield _Version(editor)
            editor = original.restore()
        eliminate_unreachable_code(editor)
        strip(editor)
        stripped = _Version(editor)
        is_virtual = virtualize(editor) or has_virtual_registers(flow)
        self._clean_up(editor)
        try:
            yield _scheduled(self._allocated(editor, budget, usable) if is_virtual or not usable else editor)
        except StofuError as error:
            if not usable:
                raise
            remark(editor.code, f"{editor.code.symbol} keeps its registers: {error.message.splitlines()[0]}")
        if usable and is_virtual:
            yield _scheduled(stripped.restore())

    def _clean_up(self, editor: Editor) -> None:
        propagate_copies(editor)
        apply_peepholes(editor, fast_math=self.fast_math)
        eliminate_dead_code(editor)

    def _allocated(self, editor: Editor, budget: Budget, keep_occupancy: bool) -> Editor:
        unscheduled = _Version(editor)
        for share in _HEADROOM:
            reorder(editor, Budget(*(int(count * (1 - share)) for count in budget)))
            try:
                allocate(editor, budget.vgprs)
                return editor
            except StofuError:
                editor = unscheduled.restore()
        allocate(editor, budget.vgprs if keep_occupancy else self.max_vgprs)
        return editor


def _scheduled(editor: Editor) -> _Version:
    reorder(editor, None)
    insert_waits(editor)
    return _Version(editor)


class _Version:
    """A function as it is now. Ops never change, so it is enough to remember which they are."""

    def __init__(self, editor: Editor):
        self._flow = editor.flow
        self._ops = list(editor.code.body.ops)
        self._attributes = dict(editor.code.attributes)

    def merit(self) -> tuple[int, int]:
        """Lower is better."""
        return Estimate(self._flow).total, registers_used(self._flow.ops, "v")

    def restore(self) -> Editor:
        code = self._flow.code
        code.set_body(self._ops)
        code.attributes = dict(self._attributes)
        return Editor(self._flow, None)

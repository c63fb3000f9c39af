"""Puts the remedy for each hazard that `analysis.hazards` finds before the instruction that shows it.

An `s_wait_alu` is merged into one that already stands there.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stofu.analysis.editing import Editor, editors
from stofu.analysis.hazards import Hazard, Kind, expert_mode_switch, find_hazards
from stofu.analysis.paths import Paths
from stofu.analysis.sgpr_hazard import alu_wait, awaited_fields
from stofu.dialects.locations import error_at
from stofu.passes._remarks import remark
from stofu.passes._repair import require_followed, run_before


@dataclass(frozen=True)
class FixHazards(ModulePass):
    """Add the no-ops and ALU waits that the hazard rules ask for."""

    name = "stofu-fix-hazards"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for editor in editors(op):
            fix_hazards(editor)


def fix_hazards(editor: Editor) -> None:
    flow = editor.flow
    require_followed(flow, "fix hazards")
    if (switch := expert_mode_switch(flow)) is not None:
        remark(flow.ops[switch], "the further hazards of expert scheduling mode are left to the author")
    for hazard in find_hazards(Paths([flow]), repairing=True):
        _remedy(editor, hazard)
    editor.commit()


def _remedy(editor: Editor, hazard: Hazard) -> None:
    flow, index = hazard.site
    if hazard.remedy is None:
        raise error_at(
            hazard.site.op, "cannot fix hazards: this uses a VGPR after the wave has released them"
        )
    existing = [each for each in run_before(flow, index) if "WaitAlu" in flow.resolved[each].flags]
    if hazard.kind is Kind.SGPR and existing:
        fields = awaited_fields(flow.target.resolve(hazard.remedy, flow.wave_size))
        editor.replace(existing[-1], alu_wait(flow.target, fields, also=flow.resolved[existing[-1]]))
    else:
        editor.insert_before(index, hazard.remedy)

"""Expands templates, then replaces each logical op with the instructions that `isa.lowering` picks."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from stofu.dialects.code import CodeOp, code_in
from stofu.dialects.instructions import GfxOp, LogicalOp
from stofu.dialects.locations import location_of
from stofu.dialects.target import target_of
from stofu.errors import StofuError
from stofu.isa.lowering import lower
from stofu.passes._surroundings import Survey
from stofu.passes.expand_templates import ExpandTemplates


@dataclass(frozen=True)
class LowerLogical(ModulePass):
    """Turn logical instructions into the target's."""

    name = "stofu-lower-logical"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ExpandTemplates().apply(ctx, op)
        for code, body in [(code, list(_lowered(code))) for code in code_in(op)]:
            code.set_body(body)


def _lowered(code: CodeOp) -> Iterator[Operation]:
    target, wave_size = target_of(code), code.wave_size
    survey = Survey(code)
    for op in code.body.ops:
        if not isinstance(op, LogicalOp):
            yield op
            continue
        try:
            first, *rest = lower(op.instruction, target, wave_size, survey.around(op))
        except StofuError as error:
            raise error.at(location_of(op)) from None
        yield GfxOp.of(first, op.location, op.attributes)
        yield from (GfxOp.of(step, op.location) for step in rest)

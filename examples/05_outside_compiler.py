"""A small compiler with its own dialect and pass, which uses stofu as its back end.

`lanes.kernel` applies a formula to every element of its input arrays, and writes one output array.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, FloatAttr, ModuleOp, StringAttr, f32
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import IsTerminator

import stofu
from stofu import embed
from stofu.embed import SgprType, VgprType

BLOCK = 64

SOURCE = """
lanes.kernel "blend" {
^formula(%x: f32, %y: f32):
  %a = lanes.scale %x by 0.25 : f32
  %b = lanes.scale %y by 3.0 : f32
  %sum = lanes.add %a, %b
  %again = lanes.add %a, %b
  %twice = lanes.add %sum, %again
  lanes.write %twice
}
"""


@irdl_op_definition
class KernelOp(IRDLOperation):
    name = "lanes.kernel"
    title = prop_def(StringAttr)
    body = region_def("single_block")
    assembly_format = "$title $body attr-dict"


@irdl_op_definition
class ScaleOp(IRDLOperation):
    name = "lanes.scale"
    value = operand_def(f32)
    factor = prop_def(FloatAttr)
    result = result_def(f32)
    assembly_format = "$value `by` $factor attr-dict"


@irdl_op_definition
class AddOp(IRDLOperation):
    name = "lanes.add"
    left = operand_def(f32)
    right = operand_def(f32)
    result = result_def(f32)
    assembly_format = "$left `,` $right attr-dict"


@irdl_op_definition
class WriteOp(IRDLOperation):
    name = "lanes.write"
    value = operand_def(f32)
    traits = traits_def(IsTerminator())
    assembly_format = "$value attr-dict"


def lower(kernel):
    """A `gfx.kernel` of logical instructions on SSA values, with no registers and no waits."""
    body, formula = [], kernel.body.block

    def emit(text, *operands, result=VgprType()):  # noqa: B008
        body.append(embed.instruction(f"logical.{text}", *operands, results=[result] if result else []))
        return body[-1].results[0] if result else None

    names = [argument.name_hint for argument in formula.args] + ["out"]
    *inputs, output = [emit(f"SLoadB64 s[0:1], {8 * n}", result=SgprType(2)) for n in range(len(names))]
    block, thread = emit("SGetBlockIdX", result=SgprType()), emit("VGetThreadIdX")
    offset = emit("VLShiftLeftB32 2, %0", emit(f"VMadU32U24 %0, {BLOCK}, %1", block, thread))
    values = {
        argument: emit("GlobalLoadB32 %0, %1", offset, pointer)
        for argument, pointer in zip(formula.args, inputs, strict=True)
    }
    for op in formula.ops:
        operands = [values[operand] for operand in op.operands]
        match op:
            case ScaleOp():
                values[op.result] = emit(f"VMulF32 {op.factor.value.data}, %0", *operands)
            case AddOp():
                values[op.result] = emit("VAddF32 %0, %1", *operands)
            case WriteOp():
                emit("GlobalStoreB32 %0, %1, %2", offset, *operands, output, result=None)
    emit("SEndpgm", result=None)
    return embed.kernel(kernel.title.data, body, args=dict.fromkeys(names, "ptr"), block=[BLOCK])


@dataclass(frozen=True)
class LowerLanes(ModulePass):
    name = "lower-lanes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in [each for each in op.ops if isinstance(each, KernelOp)]:
            Rewriter.replace_op(kernel, lower(kernel))


context = Context()
context.load_dialect(Builtin)
context.load_dialect(Dialect("lanes", [KernelOp, ScaleOp, AddOp, WriteOp]))
module = Parser(context, SOURCE).parse_module()

LowerLanes().apply(context, module)
stofu.run_passes(module, "cse")  # xDSL's own pass, which finds the repeated sum
print(module)
assert str(module).count("VAddF32") == 2

stofu.run_passes(module, "compile")
print(stofu.to_asm(module))

x, y = np.random.default_rng(0).standard_normal((2, 4 * BLOCK), np.float32)
out = np.zeros_like(x)
report = stofu.launch(module, grid=4, block=BLOCK, args=[x, y, out], check=True)
np.testing.assert_array_equal(out, 2 * (0.25 * x + 3 * y))
assert not report.findings

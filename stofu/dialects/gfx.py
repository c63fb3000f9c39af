"""The `gfx` dialect: hardware instructions, and the kernels, labels and data around them."""

from xdsl.ir import Dialect, Operation

from stofu.dialects import sections, ssa
from stofu.dialects.code import CommentOp, FuncOp, KernelOp, LabelOp
from stofu.dialects.instructions import GfxOp, InstructionAttr, op_class
from stofu.dialects.target import TargetAttr
from stofu.isa.target import Target


def dialect(*targets: Target) -> Dialect:
    """With an op for each instruction of these targets."""
    names = {name for target in targets for name in target.names()}
    instructions = [op_class(GfxOp, name) for name in sorted(names)]
    structure: list[type[Operation]] = [KernelOp, FuncOp, LabelOp, CommentOp, ssa.JoinOp, *sections.OPS]
    return Dialect("gfx", [*structure, *instructions], [InstructionAttr, TargetAttr, *ssa.TYPES])

"""Turns virtual registers into physical ones by adding an offset, with no regard for liveness.

A bank with no offset is placed above every physical register that the code names or that is live at entry,
with gaps where a range needs aligning. Functions may call one another, so they are placed one above another.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from stofu.backend import descriptor
from stofu.dialects.code import CodeOp, FuncOp, KernelOp, code_in
from stofu.dialects.instructions import InstructionOp
from stofu.dialects.locations import error_at
from stofu.dialects.target import target_of
from stofu.dialects.templates import InstantiateOp
from stofu.errors import StofuError
from stofu.isa.operands import Register
from stofu.isa.target import Target
from stofu.passes._virtual import aligning_offset, clusters, registers_in


@dataclass(frozen=True)
class Remap(ModulePass):
    """Give virtual registers physical ones, by offset."""

    name = "stofu-remap"

    vgpr_offset: int | None = None
    """`vv0` becomes this VGPR."""
    sgpr_offset: int | None = None
    """`vs0` becomes this SGPR."""
    agpr_offset: int | None = None
    """`va0` becomes this accumulator register."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        codes = code_in(op)
        functions: list[CodeOp] = [code for code in codes if isinstance(code, FuncOp)]
        # Any kernel may call any function, so functions go above everything, and kernels above them.
        floors = _floors(codes if functions else [])
        bodies = [(code, self._remapped(code, floors)) for code in functions]
        for kernel in (code for code in codes if not isinstance(code, FuncOp)):
            bodies.append((kernel, self._remapped(kernel, _floors([kernel], floors))))
        changed = [(code, body) for code, body in bodies if body != list(code.body.ops)]
        for code, body in changed:
            code.set_body(body)
        for code, _ in changed:
            descriptor.refresh_counts(code)

    def apply_to(self, code: CodeOp) -> None:
        """For code that stands alone, as the builder's does."""
        code.set_body(self._remapped(code, _floors([code])))

    def _remapped(self, code: CodeOp, floors: dict[str, int]) -> list[Operation]:
        """The new body. `floors` holds each bank's first free register, and is raised past those placed."""
        offsets = {"v": self.vgpr_offset, "s": self.sgpr_offset, "a": self.agpr_offset}
        for bank, offset in offsets.items():
            if offset is not None and offset < 0:
                raise StofuError(f"{bank}gpr-offset cannot be negative")
        target, wave_size = target_of(code), code.wave_size
        placed = _place(code, offsets, floors, target)
        return [_rewrite(op, placed, target, wave_size) for op in code.body.ops]


def _floors(codes: Sequence[CodeOp], at_least: Mapping[str, int] | None = None) -> dict[str, int]:
    floors = defaultdict(int, at_least or {})
    for code in codes:
        live = descriptor.entry_registers(code) if isinstance(code, KernelOp) else []
        for register in (*live, *registers_in(code.body.ops)):
            if not register.virtual:
                floors[register.bank] = max(floors[register.bank], register.end)
    return floors


def _place(
    code: CodeOp, offsets: Mapping[str, int | None], floors: dict[str, int], target: Target
) -> dict[Register, Register]:
    placed, running = {}, defaultdict(int, floors)
    for cluster in clusters(register for register in registers_in(code.body.ops) if register.virtual):
        bank = cluster[0].bank
        offset = offsets.get(bank)
        if offset is None:
            offset = running[bank] = aligning_offset(cluster, running[bank], target)
        for register in cluster:
            placed[register] = register.resolve(offset)
            floors[bank] = max(floors[bank], placed[register].end)
    return placed


def _rewrite(op: Operation, placed: Mapping[Register, Register], target: Target, wave_size: int) -> Operation:
    if isinstance(op, InstantiateOp):
        raise op.not_expanded()
    virtual = [register for register in registers_in([op]) if register.virtual]
    if not isinstance(op, InstructionOp) or not virtual:
        return op
    for register in virtual:
        if problem := _problem(placed[register], target):
            raise error_at(op, f"{register} would become {placed[register]}, {problem}")
    rewritten = op.with_instruction(op.instruction.map_registers(lambda each: placed.get(each, each)))
    rewritten.check(target, wave_size)
    return rewritten


def _problem(register: Register, target: Target) -> str | None:
    limit, step = target.arch.limit(register.bank), target.arch.alignment(register.bank, register.count)
    if register.end > limit:
        return f"but {target.name} ends at {register.bank}{limit - 1}"
    return f"which must start at a multiple of {step}" if register.index % step else None

"""How many registers a schedule may keep live."""

from __future__ import annotations

from typing import NamedTuple

from stofu.analysis.control_flow import ControlFlow
from stofu.analysis.liveness import Liveness
from stofu.analysis.occupancy import has_virtual_registers, most_vgprs, occupancy, registers_used, waves_for
from stofu.dialects.code import KernelOp
from stofu.errors import StofuError

# SGPRs do not limit occupancy. These are left for the gaps that aligned ranges cause.
_SPARE_SGPRS = 16


class Budget(NamedTuple):
    vgprs: int
    sgprs: int


def check_max_vgprs(max_vgprs: int | None) -> None:
    if max_vgprs is not None and max_vgprs < 1:
        raise StofuError(f"max-vgprs must be at least 1, not {max_vgprs}")


def budget_for(flow: ControlFlow, max_vgprs: int | None) -> Budget:
    """Without `max_vgprs`, the most VGPRs that keep the occupancy which the code has now."""
    arch = flow.target.arch
    vgprs = _keeping_occupancy(flow) if max_vgprs is None else min(max_vgprs, arch.max_vgpr)
    return Budget(vgprs, arch.max_sgpr - _SPARE_SGPRS)


def _keeping_occupancy(flow: ControlFlow) -> int:
    arch, needed = flow.target.arch, registers_used(flow.ops, "v")
    if has_virtual_registers(flow):
        needed = max([needed, *(each.vector for each in Liveness(flow).pressure)])
    if isinstance(flow.code, KernelOp):
        waves = occupancy(flow.code, needed).waves
    else:
        waves = waves_for(arch, needed, flow.wave_size)
    return most_vgprs(arch, waves, flow.wave_size)

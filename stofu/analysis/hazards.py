"""Finds the hazards that the hardware leaves to software. docs/lint.md states each rule.

A forward data-flow analysis, which goes on after each hazard as if its remedy were there. The SGPR rule
follows the description in LLVM's AMDGPUWaitSGPRHazards pass and Mesa's README-ISA.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from stofu.analysis.accesses import EXEC, Unit, accesses, is_vector, units_of
from stofu.analysis.control_flow import Block, ControlFlow
from stofu.analysis.hints import immediate, mnemonic_with
from stofu.analysis.listing import Listing
from stofu.analysis.paths import Paths, Site
from stofu.analysis.sgpr_hazard import SgprState, alu_wait
from stofu.dialects.code import KernelOp
from stofu.isa.instruction import Instruction
from stofu.isa.operands import Int
from stofu.isa.resolved import Resolved

_SCHEDULING_MODE_REGISTER = 26
_HARDWARE_REGISTER_MASK = 0x3F
_DEALLOCATE_VGPRS = 3
_ANY_REGISTER: Unit = -1


class Kind(Enum):
    WMMA = auto()
    PERMLANE = auto()
    SGPR = auto()
    RELEASE_WITHOUT_NOP = auto()
    RELEASED_VGPR = auto()


class Hazard(NamedTuple):
    kind: Kind
    site: Site
    source: Site | None = None
    unit: Unit | None = None
    remedy: Instruction | None = None
    """What to put before the instruction."""


@dataclass
class _State:
    sgprs: SgprState = field(default_factory=SgprState)
    matrix: dict[Unit, Site] = field(default_factory=dict)
    """The result of the last VALU instruction, if that was a WMMA."""
    exec_compare: Site | None = None
    """The last VALU instruction other than a no-op, if that wrote EXEC."""
    release: Site | None = None

    def copy(self) -> _State:
        return replace(self, sgprs=self.sgprs.copy())

    def merge(self, other: _State) -> _State:
        return _State(
            self.sgprs.merge(other.sgprs),
            other.matrix | self.matrix,
            self.exec_compare or other.exec_compare,
            self.release or other.release,
        )


def find_hazards(paths: Paths, *, repairing: bool) -> Iterator[Hazard]:
    """In the order of the text. When `repairing`, code off the paths is assumed to do its worst."""

    def run(flow: ControlFlow, block: Block, before: _State) -> _State:
        state = before.copy()
        for _ in _walk(flow, block, state, repairing):
            pass
        return state

    def after_call(call: Site) -> _State:
        state = _State()
        _come_from_other_code(call, state, repairing)
        return state

    for flow, block, state in paths.solve(_State(), run, _State.merge, after_call):
        yield from _walk(flow, block, state.copy(), repairing)


def _come_from_other_code(site: Site, state: _State, repairing: bool) -> None:
    state.sgprs.track_all()
    if repairing:
        state.matrix, state.exec_compare = {_ANY_REGISTER: site}, site


def _walk(flow: ControlFlow, block: Block, state: _State, repairing: bool) -> Iterator[Hazard]:
    if block.index == 0 and not isinstance(flow.code, KernelOp):
        _come_from_other_code(Site(flow, 0), state, repairing)
    for index in block.span:
        site, flags = Site(flow, index), flow.resolved[index].flags
        if "VALU" in flags:
            yield from _vector_hazards(site, state)
        if state.release or "SendMessage" in flags:
            yield from _release_hazards(site, state)
        if stale := state.sgprs.step(site):
            first = stale[0]
            remedy = alu_wait(flow.target, {each.field for each in stale})
            yield Hazard(Kind.SGPR, site, first.writer, first.unit, remedy)


def _vector_hazards(site: Site, state: _State) -> Iterator[Hazard]:
    resolved, target = site.resolved, site.flow.target
    if state.exec_compare and "Permlane" in resolved.flags:
        source = resolved.sources[0].operand
        move = Instruction(target.by_logical["VMovB32"].mnemonic, (source, source))
        yield Hazard(Kind.PERMLANE, site, state.exec_compare, remedy=move)
    if state.matrix and "WMMA" in resolved.flags:
        inputs = resolved.sources[: 3 if "SWMMAC" in resolved.flags else 2]
        units = [*(unit for each in inputs for unit in units_of(each.operand)), _ANY_REGISTER]
        if (unit := next((each for each in units if each in state.matrix), None)) is not None:
            nop = Instruction(mnemonic_with(target, "Nop", "VALU"))
            yield Hazard(Kind.WMMA, site, state.matrix[unit], unit, nop)
    writes = accesses(resolved, site.flow.wave_size).writes
    state.matrix = dict.fromkeys(writes, site) if "WMMA" in resolved.flags else {}
    if "Nop" not in resolved.flags:
        state.exec_compare = site if "Compare" in resolved.flags and not EXEC.isdisjoint(writes) else None


def _release_hazards(site: Site, state: _State) -> Iterator[Hazard]:
    flow, index = site
    reads, writes = accesses(site.resolved, flow.wave_size)
    if state.release and (used := sorted(filter(is_vector, reads | writes))):
        yield Hazard(Kind.RELEASED_VGPR, site, state.release, used[0])
        state.release = None
    if releases_vgprs(site.resolved):
        state.release = site
        if index == flow.block_of[index].span[0] or not flow.resolved[index - 1].flags >= {"Nop", "SALU"}:
            nop = Instruction(mnemonic_with(flow.target, "Nop", "SALU"), (Int(0),))
            yield Hazard(Kind.RELEASE_WITHOUT_NOP, site, remedy=nop)


def releases_vgprs(resolved: Resolved) -> bool:
    sends = "SendMessage" in resolved.flags and not resolved.destinations
    return sends and immediate(resolved) == _DEALLOCATE_VGPRS


def expert_mode_switch(listing: Listing) -> int | None:
    """The first instruction that may turn on expert scheduling mode, whose hazards are not modelled."""
    for index, resolved in enumerate(listing.resolved):
        if "SetRegister" in resolved.flags:
            register, value = resolved.sources
            if (
                register.bits or 0
            ) & _HARDWARE_REGISTER_MASK == _SCHEDULING_MODE_REGISTER and value.bits != 0:
                return index
    return None

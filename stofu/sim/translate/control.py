"""Branches, calls, barriers, hardware registers and messages."""

from __future__ import annotations

from collections.abc import Callable

from stofu.backend.layout import Placed
from stofu.isa.resolved import Argument, Resolved
from stofu.sim.ir.block import Access, Routine, Space, Status
from stofu.sim.ir.types import U32, U64
from stofu.sim.ir.value import TRUE, Value, constant, join, select
from stofu.sim.memory import CODE_BASE
from stofu.sim.primitives import maximum
from stofu.sim.registers import EXEC, ORIGIN, SIGNALS, VCC, WAITS
from stofu.sim.translate.operands import immediate, read_bits, write_words
from stofu.sim.translate.wave import Handler, Unsupported, Wave, words_of

_WORKGROUP_BARRIER = -1
_DEBUG_TRAP = 3
_DEALLOCATE_VGPRS, _GET_REALTIME = 3, 131
_MODE, _SCHEDULING_MODE, _CYCLES_LOW, _CYCLES_HIGH = 1, 26, 29, 30


def nothing(wave: Wave, resolved: Resolved) -> None:
    """Memory operations complete at once, so waits, hints and cache controls have no effect."""


def _signed16(bits: int) -> int:
    return (bits + 0x8000 & 0xFFFF) - 0x8000


def label_address(placed: Placed) -> int:
    """Where a branch or `s_call_b64` goes."""
    words = _signed16(immediate(placed, placed.resolved.sources[0]))
    return placed.address + placed.resolved.size + 4 * words


def _branch(taken: Callable[[Wave], Value]) -> Handler:
    def branch(wave: Wave, resolved: Resolved) -> None:
        wave.next = select(taken(wave), wave.place_at(label_address(wave.placed)), wave.following)

    return branch


def _get_pc(wave: Wave, resolved: Resolved) -> None:
    address = constant(wave.placed.address + resolved.size, U64)
    write_words(wave, resolved.destinations[0], words_of(address), TRUE)


def _set_pc(wave: Wave, resolved: Resolved) -> None:
    target = read_bits(wave, resolved.sources[0])
    outside = (target.high & 0xFFFF) != CODE_BASE >> 32
    wave.trap_if(outside, "out-of-bounds", f"{resolved.spec.mnemonic} jumps outside the code")
    wave.write(ORIGIN, constant(wave.placed.address - CODE_BASE, U32))
    wave.next = join(constant(wave.mode, U32), target.low)


def _swap_pc(wave: Wave, resolved: Resolved) -> None:
    _set_pc(wave, resolved)
    _get_pc(wave, resolved)


def _call(wave: Wave, resolved: Resolved) -> None:
    wave.next = wave.place_at(label_address(wave.placed))
    _get_pc(wave, resolved)


def _end(wave: Wave, resolved: Resolved) -> None:
    wave.status = Status.ENDED
    wave.next = wave.following


def _trap(wave: Wave, resolved: Resolved) -> None:
    code = immediate(wave.placed, resolved.sources[0])
    if code != _DEBUG_TRAP:  # with no debugger attached, the handler returns from this one
        wave.trap_if(TRUE, "trap", f"the kernel ran s_trap {code}")
        _end(wave, resolved)


def _illegal(wave: Wave, resolved: Resolved) -> None:
    wave.trap_if(TRUE, "trap", f"the kernel ran {resolved.spec.mnemonic}, which is an illegal instruction")
    _end(wave, resolved)


def _require_workgroup_barrier(barrier: Argument) -> None:
    if barrier.bits is None or _signed16(barrier.bits) != _WORKGROUP_BARRIER:
        raise Unsupported("on any barrier but the workgroup's, -1")


def _signal(wave: Wave, resolved: Resolved) -> None:
    _require_workgroup_barrier(resolved.sources[0])
    wave.write(SIGNALS, wave.read(SIGNALS) + 1)


_OLD, _NEW = (Value("parameter", U32, (), True, index) for index in range(2))
_LATEST = Routine((_OLD, _NEW), (maximum(_OLD, _NEW),))


def _signal_is_first(wave: Wave, resolved: Resolved) -> None:
    _signal(wave, resolved)
    access = Access("atomic", Space.BARRIER, 4, wave.placed, scalar=True, combine=_LATEST)
    [latest] = wave.access(access, words_of(constant(0, U64)), TRUE, [wave.read(SIGNALS)])
    wave.scc = latest < wave.read(SIGNALS)


def _wait(wave: Wave, resolved: Resolved) -> None:
    _require_workgroup_barrier(resolved.sources[0])
    wave.write(WAITS, wave.read(WAITS) + 1)
    wave.write(ORIGIN, constant(wave.placed.address - CODE_BASE, U32))
    wave.status = Status.WAITING
    wave.next = wave.following


def _clock(wave: Wave) -> Value:
    """Time is the wave's own count of instructions, so that runs repeat."""
    return Value("clock", U64, (), False) + wave.count


def _hardware_field(wave: Wave, argument: Argument) -> tuple[int, int, int]:
    """The register, the field's first bit, and its mask in place."""
    bits = immediate(wave.placed, argument)
    first, width = bits >> 6 & 31, (bits >> 11 & 31) + 1
    return bits & 63, first, (1 << width) - 1 << first & U32.ones


def _get_register(wave: Wave, resolved: Resolved) -> None:
    register, first, mask = _hardware_field(wave, resolved.sources[0])
    values = {_MODE: constant(wave.mode, U32), _CYCLES_LOW: _clock(wave).low, _CYCLES_HIGH: _clock(wave).high}
    if register not in values:
        raise Unsupported(f"on hardware register {register}")
    write_words(wave, resolved.destinations[0], [(values[register] & mask) >> first], TRUE)


def _set_mode(wave: Wave, value: Value, first: int, mask: int) -> None:
    wave.next = join(value << first & mask | wave.mode & ~mask, wave.following.high)


def _set_register(wave: Wave, resolved: Resolved) -> None:
    register, first, mask = _hardware_field(wave, resolved.sources[0])
    if register == _MODE:
        _set_mode(wave, read_bits(wave, resolved.sources[1]), first, mask)
    elif register != _SCHEDULING_MODE:
        raise Unsupported(f"on hardware register {register}")


def _mode_nibble(first: int) -> Handler:
    return lambda wave, resolved: _set_mode(wave, read_bits(wave, resolved.sources[0]), first, 15 << first)


def _send_message(wave: Wave, resolved: Resolved) -> None:
    message = immediate(wave.placed, resolved.sources[0]) & 0xFF
    if message != (_GET_REALTIME if resolved.destinations else _DEALLOCATE_VGPRS):
        raise Unsupported(f"with message {message}")
    for destination in resolved.destinations:
        write_words(wave, destination, words_of(_clock(wave))[: destination.slot.bits // 32], TRUE)


_WITHOUT_EFFECT = ("s_wakeup", "s_ttracedata", "s_ttracedata_imm", "s_wait_event", "v_pipeflush")

HANDLERS: dict[str, Handler] = {
    "s_branch": _branch(lambda wave: TRUE),
    "s_cbranch_scc0": _branch(lambda wave: ~wave.scc),
    "s_cbranch_scc1": _branch(lambda wave: wave.scc),
    "s_cbranch_vccz": _branch(lambda wave: wave.read_mask(VCC) == 0),
    "s_cbranch_vccnz": _branch(lambda wave: wave.read_mask(VCC) != 0),
    "s_cbranch_execz": _branch(lambda wave: wave.read_mask(EXEC) == 0),
    "s_cbranch_execnz": _branch(lambda wave: wave.read_mask(EXEC) != 0),
    "s_getpc_b64": _get_pc,
    "s_setpc_b64": _set_pc,
    "s_swappc_b64": _swap_pc,
    "s_call_b64": _call,
    "s_endpgm": _end,
    "s_trap": _trap,
    "s_code_end": _illegal,
    "v_illegal": _illegal,
    "s_barrier_signal": _signal,
    "s_barrier_signal_isfirst": _signal_is_first,
    "s_barrier_wait": _wait,
    "s_getreg_b32": _get_register,
    "s_setreg_b32": _set_register,
    "s_setreg_imm32_b32": _set_register,
    "s_round_mode": _mode_nibble(0),
    "s_denorm_mode": _mode_nibble(4),
    **dict.fromkeys(("s_sendmsg", "s_sendmsg_rtn_b32", "s_sendmsg_rtn_b64"), _send_message),
    **dict.fromkeys(_WITHOUT_EFFECT, nothing),
}

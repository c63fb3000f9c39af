"""Which memory accesses must finish before a barrier, a fence or a return.

Addresses are not known, so accesses are told apart by kind only. The record of what is in flight holds the
newest access of each kind under a *mark*, a negative number that stands where a register's unit would.
"""

from __future__ import annotations

from functools import lru_cache

from stofu.analysis.accesses import Unit
from stofu.analysis.control_flow import Block, ControlFlow
from stofu.analysis.counters import STORE_COUNTER
from stofu.isa.resolved import Resolved

READING: Unit = -1
WRITING: Unit = -2
SCOPED: Unit = -3
"""An access with a scope beyond its compute unit, which may be one side of a hand-off between waves."""
INVALIDATING: Unit = -4
SCALAR_READING: Unit = -5
CALLERS: Unit = -6
"""Whatever the function's caller left in flight."""


@lru_cache(maxsize=1 << 16)
def mark_of(resolved: Resolved) -> Unit | None:
    """None unless the instruction acts on memory that another wave can write."""
    flags = resolved.flags
    if not resolved.counters or "Scratch" in flags:
        return None
    if "SMem" in flags:
        return SCALAR_READING if "Load" in flags else None
    if "CacheControl" in flags:
        return WRITING if STORE_COUNTER in resolved.counters else INVALIDATING
    if flags.isdisjoint(("Load", "Store", "Atomic")):
        return None
    if resolved.modifiers.get("scope"):
        return SCOPED
    return WRITING if writes_memory(resolved) else READING


def writes_memory(resolved: Resolved) -> bool:
    return not resolved.flags.isdisjoint(("Store", "Atomic"))


@lru_cache(maxsize=1 << 16)
def marks_to_drain(resolved: Resolved) -> frozenset[Unit]:
    """The kinds of access that must finish before this instruction.

    A release looks just like a relaxed store or atomic once its waits are gone, so all of those count as
    one. They do not wait for each other.
    """
    if "BarrierSignal" in resolved.flags:
        return frozenset({READING, SCALAR_READING, WRITING, SCOPED, INVALIDATING})
    mark = mark_of(resolved)
    if mark == INVALIDATING:
        return frozenset({READING, WRITING, SCOPED})
    if mark is None or not writes_memory(resolved) or "DS" in resolved.flags:
        return frozenset()
    # A store can overtake the wave's own scalar load, which goes through another cache.
    return frozenset({SCALAR_READING, *((READING, WRITING, INVALIDATING) if mark == SCOPED else ())})


def barriers_before_writes(flow: ControlFlow) -> set[int]:
    """The barrier signals after which, before the next one, global memory may be written or acquired.

    At any other, a global load can stay in flight, as it does in a pipelined loop over LDS tiles.
    """
    if not any("BarrierSignal" in resolved.flags for resolved in flow.resolved):
        return set()
    signals: set[int] = set()
    before_write: set[Block] = set()
    ends = [(block, block.leaves or bool(block.outside)) for block in flow.blocks]
    while ends:
        block, write_follows = ends.pop()
        for index in reversed(block.span):
            if "BarrierSignal" in flow.resolved[index].flags:
                signals.update([index] if write_follows else [])
                write_follows = False
            write_follows = write_follows or _changes_global_view(flow.resolved[index])
        if write_follows:
            ends += [(each, True) for each in block.predecessors if each not in before_write]
            before_write.update(block.predecessors)
    return signals


def _changes_global_view(resolved: Resolved) -> bool:
    shared = mark_of(resolved) is not None and "DS" not in resolved.flags
    return shared and (writes_memory(resolved) or "CacheControl" in resolved.flags)

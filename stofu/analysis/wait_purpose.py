"""Tells the waits that only guard registers from those that order memory."""

from __future__ import annotations

from stofu.analysis import ordering
from stofu.analysis.counters import STORE_COUNTER, InFlight, is_wait
from stofu.analysis.paths import Site
from stofu.analysis.waits import touches
from stofu.isa.resolved import Resolved

_LOOK_AHEAD = 64
_ORDERED = (ordering.WRITING, ordering.SCOPED, ordering.INVALIDATING, ordering.OWN_INVALIDATING)
_BOOKKEEPING = ("WaitAlu", "DelayAlu", "Clause", "Nop")
_SYNCHRONIZING = ("BarrierSignal", "BarrierWait", "CacheControl", "SendMessage", "Trap")


def orders_memory(wait: Site, state: InFlight, counter: str, count: int) -> bool:
    """Whether this part of a wait may be there for another reason than a load's destination register."""
    following = _following(wait)
    if counter == STORE_COUNTER or (following and _synchronizes(following[0])):
        return True
    units = state.pending.get(counter, {})
    in_order = state.counters[counter].in_order
    newest = {unit for unit in units if not in_order or state.age(counter, unit) == count}
    loaded = {unit for unit in newest if unit >= 0}
    if not loaded:  # only the newest access of each kind is on record, so the wait may be for an older one
        return any(mark in units for mark in _ORDERED)
    if not newest.isdisjoint(_ORDERED):
        return True
    if ordering.READING not in newest or not following or not ordering.writes_memory(following[0]):
        return False
    # A store that needs none of the loaded values may tell another wave that the loads are over.
    awaited = {unit for unit in units if state.age(counter, unit) >= count}
    first, *later = (
        touches(each, wait.flow.wave_size).every for each in following if ordering.writes_memory(each)
    )
    return awaited.isdisjoint(first) and all(map(loaded.isdisjoint, later))


def _following(wait: Site) -> list[Resolved]:
    flow, index = wait
    nearby = flow.resolved[index + 1 : min(index + _LOOK_AHEAD, flow.block_of[index].span.stop)]
    return [each for each in nearby if not is_wait(each) and each.flags.isdisjoint(_BOOKKEEPING)]


def _synchronizes(resolved: Resolved) -> bool:
    return not resolved.flags.isdisjoint(_SYNCHRONIZING) or ordering.mark_of(resolved) == ordering.SCOPED

"""Keeps other values out of a register that a load may still be filling.

Waits act on the whole wave, so this holds whichever lanes the two use. Where a load's result is used with no
wait, as in code that `insert-waits` has yet to see, that use counts as the wait.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from stofu.analysis.accesses import Unit
from stofu.analysis.control_flow import Block
from stofu.analysis.counters import is_wait, wait_counts
from stofu.analysis.lanes import Lanes

Overlap: TypeAlias = tuple[frozenset[Unit], frozenset[Unit]]
"""The units that loads may be filling, and the units that are used meanwhile."""

_Ages: TypeAlias = dict[tuple[int, str], int]
"""For a load's index and each of its counters, the fewest operations that were issued there after it."""

_UNKNOWN_COUNTER = ""


def accesses_in_flight(lanes: Lanes) -> list[Overlap]:
    return [(filling, used) for filling, used in _Loads(lanes).overlaps() if filling and used]


class _Loads:
    def __init__(self, lanes: Lanes):
        self.lanes = lanes
        self.flow = lanes.flow
        target = self.flow.target
        self.counters = target.counters if "Lint" in target.arch.features else {}
        """Empty where the target's waits are not understood."""
        self.calls = any(block.outside for block in self.flow.blocks)
        """If so, a use with no wait may rest on one in a callee, which says nothing of younger loads."""

    def overlaps(self) -> Iterator[Overlap]:
        for block, ages in self._settle().items():
            yield from self._walk(block, dict(ages))

    def _settle(self) -> dict[Block, _Ages]:
        entering: dict[Block, _Ages] = {block: {} for block in self.flow.blocks}
        stale = set(entering)
        order = list(dict.fromkeys([*self.flow.order, *self.flow.blocks]))
        while stale:
            for block in filter(stale.__contains__, order):
                stale.remove(block)
                ages = dict(entering[block])
                for _ in self._walk(block, ages):
                    pass
                for successor in block.successors:
                    known = entering[successor]
                    if younger := {key: age for key, age in ages.items() if age < known.get(key, age + 1)}:
                        known |= younger
                        stale.add(successor)
        return entering

    def _walk(self, block: Block, ages: _Ages) -> Iterator[Overlap]:
        filling, used = self._filling(ages), set[Unit]()
        for index in block.span:
            resolved, (reads, writes) = self.flow.resolved[index], self.lanes.accesses[index]
            counters = self._counters_of(index)
            awaited = filling & reads if counters else filling & reads | filling & writes
            if awaited or (ages and is_wait(resolved)):
                yield filling, frozenset(used)
                self._wait(index, awaited, ages)
                filling, used = self._filling(ages), set()
            if filling:
                used.update(reads, writes)
            if counters:
                yield filling, frozenset(used)
                self._issue(index, counters, ages)
                filling, used = filling | writes, set()
        yield filling, frozenset(used)

    def _filling(self, ages: _Ages) -> frozenset[Unit]:
        return frozenset[Unit]().union(*(self.lanes.accesses[load].writes for load, _ in ages))

    def _counters_of(self, index: int) -> tuple[str, ...]:
        resolved = self.flow.resolved[index]
        if self.counters:
            return resolved.counters
        reaches_memory = resolved.counters or resolved.flags.isdisjoint(("SALU", "VALU"))
        return (_UNKNOWN_COUNTER,) if reaches_memory else ()

    def _in_order(self, counter: str) -> bool:
        return counter in self.counters and self.counters[counter].in_order

    def _issue(self, index: int, counters: tuple[str, ...], ages: _Ages) -> None:
        for key in ages:
            if key[1] in counters and self._in_order(key[1]):
                ages[key] = min(ages[key] + 1, self.counters[key[1]].maximum)
        if self.lanes.accesses[index].writes:
            ages.update({(index, counter): 0 for counter in counters})

    def _wait(self, index: int, awaited: frozenset[Unit], ages: _Ages) -> None:
        """On a counter that keeps no order, every age is zero."""
        counts = wait_counts(self.flow.target, self.flow.resolved[index]) if self.counters else {}
        for (load, counter), age in list(ages.items()):
            if not awaited.isdisjoint(self.lanes.accesses[load].writes):
                del ages[load, counter]
                if self._in_order(counter) or (counter in self.counters and not self.calls):
                    counts[counter] = min(age, counts.get(counter, age))
        for key in [key for key, age in ages.items() if age >= counts.get(key[1], age + 1)]:
            del ages[key]

"""Which of a program's instructions may release or acquire."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from stofu.backend.layout import Placed
from stofu.isa.resolved import Resolved
from stofu.sim.observer import Transfer
from stofu.sim.program import Program
from stofu.sim.sanitizer import effects
from stofu.sim.translate.control import label_address
from stofu.sim.translate.operands import register_number

_ADDRESS_FIELDS = ("addr", "vaddr", "saddr", "sbase", "soffset", "rsrc")
_CONTROL = frozenset({"Branch", "Call", "BarrierSignal", "BarrierWait"})
_LONGEST_POLL = 64  # instructions
_WIDEST_FLAG = 8  # bytes


def is_atomic(resolved: Resolved) -> bool:
    """Compilers write atomic loads and stores as ones with a scope."""
    return "Atomic" in resolved.flags or "scope" in resolved.modifiers


class Roles:
    """A poll is a load that is atomic in all but name, as those from LDS look like any other."""

    def __init__(self, program: Program, wave_size: int):
        self._wave_size = wave_size
        self._code = list(program.image.instructions.values())
        self._indexes = {placed.address: index for index, placed in enumerate(self._code)}
        self._landing = program.landing

    @cached_property
    def _spinning(self) -> set[int]:
        """The addresses of reads that a loop with no other access repeats and tests."""
        polls = filter(None, (_poll_in(loop, self._wave_size) for loop in self._short_loops()))
        # In global memory, the other side of an atomic has a scope. In LDS, a lock is freed by a plain store.
        return {poll.address for poll in polls if "DS" in poll.resolved.flags or not is_atomic(poll.resolved)}

    @cached_property
    def _fenced(self) -> set[int]:
        """Those of LDS loads that a cache invalidation follows, with only waits and arithmetic between."""
        major = [each for each in self._code if each.resolved.counters or each.resolved.flags & _CONTROL]
        fenced = (load for load, after in pairwise(major) if effects.invalidates(after.resolved))
        return {load.address for load in fenced if {"DS", "Load"} <= load.resolved.flags}

    def _short_loops(self) -> Iterator[list[Placed]]:
        for end, placed in enumerate(self._code):
            if "Branch" in placed.resolved.flags:
                start = self._indexes.get(self._landing(label_address(placed)), end)
                if 0 < end - start <= _LONGEST_POLL:
                    yield self._code[start:end]

    def polls(self, transfer: Transfer) -> bool:
        address = transfer.access.placed.address
        return address in self._spinning or (address in self._fenced and _reads_a_flag(transfer))

    def acquires(self, transfer: Transfer) -> bool:
        return self.polls(transfer) or _reads_atomically(transfer.access.placed.resolved)

    @cached_property
    def any_acquires(self) -> bool:
        reads = (_reads_atomically(placed.resolved) for placed in self._code)
        return self._has_polls or any(reads)

    @property
    def _has_polls(self) -> bool:
        return bool(self._spinning or self._fenced)

    def releases(self, transfer: Transfer) -> bool:
        resolved = transfer.access.placed.resolved
        return "Load" not in resolved.flags and (is_atomic(resolved) or self._has_polls)


def _reads_atomically(resolved: Resolved) -> bool:
    return is_atomic(resolved) and bool(resolved.destinations)


def _reads_a_flag(transfer: Transfer) -> bool:
    """Whether each wave reads just one word."""
    waves, addresses = transfer.waves, transfer.addresses
    is_spread = (waves[1:] == waves[:-1]) & (addresses[1:] != addresses[:-1])
    return transfer.size <= _WIDEST_FLAG and not is_spread.any()


def _poll_in(loop: list[Placed], wave_size: int) -> Placed | None:
    accesses = [placed for placed in loop if placed.resolved.flags & {"Load", "Store", "Atomic"}]
    if len(accesses) != 1 or any(placed.resolved.flags & {"BarrierWait", "Call"} for placed in loop):
        return None
    resolved = accesses[0].resolved
    written = {half // 2 for placed in loop for half in effects.writes(placed.resolved, wave_size)}
    address = (register_number(each) for each in resolved.sources if each.slot.field in _ADDRESS_FIELDS)
    return accesses[0] if written.isdisjoint(address) and _is_tested(resolved, loop, wave_size) else None


def _is_tested(load: Resolved, loop: list[Placed], wave_size: int) -> bool:
    """Whether the loaded value reaches a comparison or SCC, and so may end the loop."""
    derived = effects.writes(load, wave_size)
    for resolved in (placed.resolved for placed in loop * 2):  # the test may stand above the load
        if not derived.isdisjoint(effects.reads(resolved, wave_size)):
            if "Compare" in resolved.flags or "scc" in resolved.spec.implicit_writes:
                return True
            derived |= effects.writes(resolved, wave_size)
    return False

"""`lds-race` and `global-race`: two waves touch one byte, one of them writes, and nothing orders them.

Whichever of the two the engine runs second finds the other in the shadow, so the order does not matter.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stofu.sim.batch import Batch
from stofu.sim.dispatch import Dispatch
from stofu.sim.ir.block import Access, Space
from stofu.sim.ir.types import Array
from stofu.sim.memory import SLOT_BITS
from stofu.sim.observer import Step, Transfer
from stofu.sim.registers import WAITS
from stofu.sim.sanitizer.handoffs import Event, Handoffs, Roles, is_atomic
from stofu.sim.sanitizer.log import Log, mention
from stofu.sim.sanitizer.ordering import WAVE_BITS, Ordering, site_of, wave_of
from stofu.sim.sanitizer.shadow import Kind, Shadow, Touch, global_shadows

_RIVALS: dict[Kind, tuple[Kind, ...]] = {
    "load": ("store", "atomic store"),
    "atomic load": ("store",),
    "store": ("load", "atomic load", "atomic store"),  # and other stores, unless the values are equal
    "atomic store": ("store", "load"),
}
_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


class _Cells(NamedTuple):
    """A touch, cell by cell."""

    shadow: Shadow
    touch: Touch
    cells: Array
    records: Array


class Races:
    def __init__(self, dispatch: Dispatch, log: Log):
        self._dispatch, self._log = dispatch, log
        self._order = Ordering(dispatch)
        self._roles: Roles = dispatch.program.cache.setdefault("hand-off roles", Roles(dispatch.program))
        self._handoffs = Handoffs(self._order)
        self._global = global_shadows(dispatch.memory.regions.values(), self._order)
        self._reported: set[frozenset[int]] = set()
        self._time = 0
        self._fenced: dict[int, int] = {}

    def start(self, batch: Batch) -> None:
        self._batch = batch
        self._order.start(batch)
        self._lds = Shadow(batch.lds.ravel(), self._order, is_global=False)
        self._lds_starts = np.arange(batch.size) // batch.waves_per_workgroup * batch.lds.shape[1]

    def _shadows(self) -> set[Shadow]:
        return {shadow for shadow, _ in self._global.values()}

    def before(self, step: Step) -> None:
        self._time += 1
        if self._roles.any_acquires and self._order.timeline(step.block).invalidates:
            self._fenced |= dict.fromkeys((step.waves + self._order.first_wave).tolist(), self._time)

    def computed(self, step: Step) -> None:
        self._order.advance(step)

    def released(self, batch: Batch, waves: Array) -> None:
        self._order.note_release()
        for shadow in (self._lds, *self._shadows()):
            shadow.after_barrier()

    def finish(self, batch: Batch) -> None:
        if self._order.first_wave + batch.size < self._dispatch.count * batch.waves_per_workgroup:
            for shadow in self._shadows():
                shadow.after_batch()

    def access(self, step: Step, transfer: Transfer) -> None:
        access = transfer.access
        for shadow, start, part in self._parts(transfer):
            site = self._order.site(access)
            touch = Touch(part, site, step.waves, self._order.records(step, site), start)
            if access.placed.address not in self._roles.polls:
                self._check(shadow, touch)
            if self._roles.any_acquires:
                self._log_handoff(step, shadow, touch)

    def _parts(self, transfer: Transfer) -> Iterator[tuple[Shadow, Array | int, Transfer]]:
        if transfer.access.space is Space.LDS:
            yield self._lds, self._lds_starts, transfer
        elif transfer.access.space is Space.GLOBAL:
            low, high = (
                int(each) >> SLOT_BITS for each in (transfer.addresses.min(), transfer.addresses.max())
            )
            if low == high and low in self._global:
                yield *self._global[low], transfer
            elif low != high:
                slots = transfer.addresses >> SLOT_BITS
                for slot in self._global.keys() & np.unique(slots).tolist():
                    yield *self._global[slot], _entries(transfer, slots == slot)

    def _log_handoff(self, step: Step, shadow: Shadow, touch: Touch) -> None:
        access = touch.transfer.access
        acquires, releases = self._roles.acquires(access.placed), self._roles.releases(access.placed)
        if acquires or releases:
            memory = id(shadow) if shadow.is_global else ("LDS", self._order.first_wave)
            waves, standing = (
                touch.transfer.waves + self._order.first_wave,
                self._order.standing(step, access),
            )
            self._handoffs.events.append(
                Event(self._time, standing, memory, waves, touch.offsets >> 2, acquires, releases)
            )

    def _check(self, shadow: Shadow, touch: Touch) -> None:
        access = touch.transfer.access
        kind = _kind(access)
        # Asking for the tables notes postponed loads, which may split cells, so it comes first.
        has_rivals = [rival for rival in _RIVALS[kind] if shadow.tables(rival)]
        if kind == "load":
            shadow.postpone_load(touch)
            if not has_rivals:
                return
        covered = _Cells(shadow, touch, *shadow.cells(touch))
        harmless = self._store(covered) if kind == "store" else None
        for rival in has_rivals:
            exempt = _has_agreed(covered) if rival == "store" and kind == "load" else harmless
            for table in shadow.tables(rival):
                earlier = table.take(covered.cells)
                racing = self._unordered(covered, earlier)
                self._report(covered, earlier, racing if exempt is None else racing[~exempt[racing]])
        if kind in ("atomic load", "atomic store"):
            shadow.note(kind, covered.cells, covered.records)
        if access.kind != "load":
            shadow.note_unsettled(touch)

    def _store(self, covered: _Cells) -> Array | None:
        """Checks a plain store against others, and notes it. Returns where it only repeats another wave's."""
        shadow, _, cells, records = covered
        is_open, table = bool(shadow.tables("store")), shadow.table("store")
        earlier = table.take(cells) if is_open else records
        unordered = self._unordered(covered, earlier) if is_open else cells[:0]
        table[cells] = records
        together = np.flatnonzero((table.take(cells) ^ records) & WAVE_BITS != 0)
        if shadow.has("agreed"):
            shadow.table("agreed")[np.delete(cells, unordered)] = 0
        if not unordered.size and not together.size:
            return None
        values = _stored_bytes(covered)
        held = shadow.contents[cells[unordered, None] * shadow.cell_size + np.arange(shadow.cell_size)]
        differs = (values[unordered] != held).any(1)
        self._report(covered, earlier, unordered[differs])
        _agree(shadow, cells[unordered], earlier[unordered], records[unordered])
        self._check_simultaneous(covered, values, together)
        repeats = np.zeros(len(cells), bool)
        repeats[unordered[~differs]] = True
        return repeats

    def _check_simultaneous(self, covered: _Cells, values: Array, together: Array) -> None:
        """`together` are entries whose cell another wave stores in the same step."""
        shadow, _, cells, records = covered
        winners = shadow.table("store").take(cells)
        _agree(shadow, cells[together], winners[together], records[together])
        contested = np.flatnonzero(np.isin(cells, cells[together]))
        _, first, group = np.unique(cells[contested], return_index=True, return_inverse=True)
        mixed = group[(values[contested] != values[contested[first]][group]).any(1)]
        self._report(covered, winners, np.intersect1d(contested[np.isin(group, mixed)], together))

    def _unordered(self, covered: _Cells, earlier: Array) -> Array:
        """The entries whose earlier record is another wave's, with no barrier or hand-off since."""
        entries = np.flatnonzero(((earlier ^ covered.records) & WAVE_BITS != 0) & (earlier != 0))
        if not entries.size:
            return entries
        rows = wave_of(covered.records.take(entries)) - self._order.first_wave
        is_open = ~self._order.is_known(earlier.take(entries), rows)
        entries, rows = entries[is_open], rows[is_open]
        if entries.size and self._roles.any_acquires:
            return entries[~self._was_handed_off(covered, earlier.take(entries), rows)]
        return entries

    def _was_handed_off(self, covered: _Cells, earlier: Array, rows: Array) -> Array:
        order, site = self._order, covered.touch.site
        # Searching is slow, so a pair that is already reported is not examined again.
        known = np.isin(
            site_of(earlier), [each for each in order.sites if frozenset((each, site)) in self._reported]
        )
        reads_cache = covered.shadow.is_global and covered.touch.transfer.access.kind == "load"
        for row in np.unique(rows[~known]).tolist():
            own, wave = np.flatnonzero((rows == row) & ~known), row + order.first_wave
            is_far = (wave_of(earlier[own]) // order.per_workgroup != wave // order.per_workgroup).any()
            needs_fence = reads_cache and is_far and not is_atomic(order.sites[site].placed.resolved)
            waits = self._batch.scalars[WAITS].item(row)
            known[own] = self._handoffs.is_known(
                earlier[own], wave, waits, self._time, self._fenced if needs_fence else None
            )
        return known

    def _report(self, covered: _Cells, earlier: Array, entries: Array) -> None:
        if not entries.size:
            return
        sites = site_of(earlier.take(entries))
        for site in np.unique(sites).tolist():
            own = entries[sites == site]
            self._reported.add(frozenset((site, covered.touch.site)))
            self._describe(covered, earlier[own[:1]], own.item(0), len(np.unique(covered.records[own])))

    def _describe(self, covered: _Cells, earlier: Array, entry: int, count: int) -> None:
        transfer = covered.touch.transfer
        access, other = transfer.access, self._order.sites[site_of(earlier).item()]
        index, within = divmod(entry * covered.shadow.cell_size, transfer.size)
        row, address = transfer.waves.item(index), transfer.addresses.item(index) + within
        who, advice = self._rival(wave_of(earlier).item(), other.counter, row)
        action = f"{access.placed.resolved.spec.mnemonic} {_VERBS[access.kind]}"
        place = self._place(access.space, address)
        self._log.add(
            "global-race" if covered.shadow.is_global else "lds-race",
            [access.placed, other.placed],
            f"{action} {place}, which {who} {_VERBS[other.kind]} with {mention(other.placed)}; {advice}",
            row,
            lane=None if access.scalar else transfer.lanes.item(index),
            address=address,
            count=count,
        )

    def _rival(self, number: int, counter: int, row: int) -> tuple[str, str]:
        """Names the other wave, and says how to order the two."""
        workgroup, wave = divmod(number, self._order.per_workgroup)
        if workgroup == (row + self._order.first_wave) // self._order.per_workgroup:
            wait = f"'s_wait_{self._order.counter_names[counter]} 0'"
            return (
                f"wave {wave}",
                f"between the two, put {wait}, 's_barrier_signal -1' and 's_barrier_wait -1'",
            )
        chosen = self._dispatch.workgroups
        position = self._dispatch.position(workgroup if chosen is None else chosen[workgroup])
        return f"wave {wave} of workgroup {position}", "use atomics, or a release and an acquire"

    def _place(self, space: Space, address: int) -> str:
        region = self._dispatch.memory.region_near(address) if space is Space.GLOBAL else None
        return f"byte {address - region.address} of {region.name}" if region else f"LDS byte {address}"


def _kind(access: Access) -> Kind:
    if not is_atomic(access.placed.resolved):
        return "load" if access.kind == "load" else "store"
    # Compilers start a compare-and-swap loop from a plain load, and the comparison makes that safe.
    compares = access.combine is not None and len(access.combine.parameters) > 2
    return "atomic load" if access.kind == "load" or compares else "atomic store"


def _entries(transfer: Transfer, chosen: Array) -> Transfer:
    parts = {name: getattr(transfer, name)[chosen] for name in ("waves", "lanes", "addresses")}
    return transfer._replace(**parts, data=[word[chosen] for word in transfer.data])


def _stored_bytes(covered: _Cells) -> Array:
    """[entry, byte of its cell]"""
    transfer = covered.touch.transfer
    return np.stack(transfer.data, 1).view(np.uint8)[:, : transfer.size].reshape(-1, covered.shadow.cell_size)


def _wave_bits(records: Array) -> Array:
    return np.uint64(1) << (wave_of(records) % 64).view(np.uint64)


def _agree(shadow: Shadow, cells: Array, *records: Array) -> None:
    """Notes waves that stored one value together. Each may read it back, whichever store came last."""
    for each in records:
        np.bitwise_or.at(shadow.table("agreed"), cells, _wave_bits(each))


def _has_agreed(covered: _Cells) -> Array | None:
    if not covered.shadow.has("agreed"):
        return None
    return np.asarray(covered.shadow.table("agreed").take(covered.cells) & _wave_bits(covered.records) != 0)

"""`lds-race` and `global-race`: two waves touch one byte, one of them writes, and nothing orders them.

Whichever of the two the engine runs second finds the other in the shadow, so the order does not matter.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from stofu.sim.batch import Batch
from stofu.sim.dispatch import Dispatch
from stofu.sim.ir.block import Access, Space
from stofu.sim.ir.types import Array
from stofu.sim.memory import SLOT_BITS
from stofu.sim.observer import Step, Transfer
from stofu.sim.registers import WAITS
from stofu.sim.sanitizer import stores
from stofu.sim.sanitizer.handoffs import Event, Handoffs
from stofu.sim.sanitizer.log import Log
from stofu.sim.sanitizer.ordering import WAVE_BITS, Ordering, site_of, wave_of
from stofu.sim.sanitizer.race_report import RaceReport
from stofu.sim.sanitizer.roles import Roles, is_atomic
from stofu.sim.sanitizer.shadow import STALE_TABLES, Covered, Kind, Shadow, global_shadows
from stofu.sim.sanitizer.touches import Touch

_RIVALS: dict[Kind, tuple[Kind, ...]] = {
    "load": ("store", "atomic store"),
    "atomic load": ("store", "equal store"),
    "store": ("store", "equal store", "load", "atomic load", "atomic store"),
    "atomic store": ("store", "equal store", "load"),
}


class Races:
    def __init__(self, dispatch: Dispatch, log: Log):
        self._dispatch = dispatch
        self._order = Ordering(dispatch)
        program, wave_size = dispatch.program, dispatch.wave_size
        self._roles: Roles = program.cache.setdefault(("roles", wave_size), Roles(program, wave_size))
        self._handoffs = Handoffs(self._order)
        self._global = global_shadows(dispatch.memory.regions.values(), self._order)
        self._report = RaceReport(dispatch, log, self._order)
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
            if not self._roles.polls(part):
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
        acquires, releases = self._roles.acquires(touch.transfer), self._roles.releases(touch.transfer)
        if acquires or releases:
            memory = id(shadow) if shadow.is_global else ("LDS", self._order.first_wave)
            waves = touch.transfer.waves + self._order.first_wave
            standing = self._order.standing(step, touch.transfer.access)
            self._handoffs.events.append(
                Event(self._time, standing, memory, waves, touch.offsets >> 2, acquires, releases)
            )

    def _check(self, shadow: Shadow, touch: Touch) -> None:
        kind = _kind(touch.transfer.access)
        if shadow.streams(kind, touch):
            return
        # Asking for the tables may split cells, so it comes first.
        rivals = {rival: tables for rival in _RIVALS[kind] if (tables := shadow.open_tables(rival))}
        if kind == "store":
            self._check_store(Covered(shadow, touch, *shadow.cells(touch)), rivals)
        else:
            if rivals:
                covered = Covered(shadow, touch, *shadow.cells(touch))
                agreed = stores.has_agreed(covered) if kind == "load" else None
                for rival, tables in rivals.items():
                    self._check_against(covered, tables, exempt=agreed if rival == "store" else None)
            shadow.add(kind, touch)
        if touch.transfer.access.kind != "load":
            shadow.note_unsettled(touch)

    def _check_store(self, covered: Covered, rivals: dict[Kind, list[str]]) -> None:
        shadow, changes, repeats = covered.shadow, None, None
        if "store" in rivals and (last := shadow.table("store").take(covered.cells)).any():
            unordered = self._unordered(covered, last)
            changes, repeats = stores.repeats(covered, last, unordered)
            racing, equal = unordered[changes.take(unordered)], unordered[~changes.take(unordered)]
            self._report.add(covered, racing, last.take(racing))
            if repeats.any():
                stale = list(filter(shadow.has, STALE_TABLES.values()))
                self._check_against(covered, stale, exempt=~repeats)
            stores.agree(covered, equal, last.take(equal), covered.records.take(equal))
        for rival, tables in rivals.items():
            if rival != "store":
                self._check_against(covered, tables, exempt=None if "atomic" in rival else repeats)
        stores.retire(covered, changes, [kind for kind in STALE_TABLES if kind in rivals])
        if clash := stores.note(covered):
            self._report.add(covered, *clash)

    def _check_against(self, covered: Covered, tables: list[str], exempt: Array | None) -> None:
        if exempt is not None and exempt.all():
            return
        for name in tables:
            earlier = covered.shadow.table(name).take(covered.cells)
            if exempt is not None:
                earlier[exempt] = 0
            if (racing := self._unordered(covered, earlier)).size:
                self._report.add(covered, racing, earlier.take(racing))

    def _unordered(self, covered: Covered, earlier: Array) -> Array:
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

    def _was_handed_off(self, covered: Covered, earlier: Array, rows: Array) -> Array:
        """A search that fails is slow, so a pair of sites is not examined again once it has a race."""
        sites, reported = site_of(earlier), self._report.rivals_of(covered.touch.site)
        known = np.ones(len(earlier), bool)
        for site in set(np.flatnonzero(np.bincount(sites)).tolist()).difference(reported):
            entries = np.flatnonzero(sites == site)
            for own in np.split(entries, np.flatnonzero(np.diff(rows.take(entries))) + 1):
                known[own] = self._has_acquired(covered, earlier.take(own), rows.item(own[0]))
                if not known[own].all():
                    break
        return known

    def _has_acquired(self, covered: Covered, records: Array, row: int) -> Array:
        order, access = self._order, covered.touch.transfer.access
        wave, waits = row + order.first_wave, self._batch.scalars[WAITS].item(row)
        is_far = (wave_of(records) // order.per_workgroup != wave // order.per_workgroup).any()
        fenced = self._fenced if is_far and _kind(access) == "load" else None
        return self._handoffs.is_known(records, wave, waits, self._time, fenced)


def _kind(access: Access) -> Kind:
    if not is_atomic(access.placed.resolved):
        return "load" if access.kind == "load" else "store"
    # Compilers start a compare-and-swap loop from a plain load, and the comparison makes that safe.
    compares = access.combine is not None and len(access.combine.parameters) > 2
    return "atomic load" if access.kind == "load" or compares else "atomic store"


def _entries(transfer: Transfer, chosen: Array) -> Transfer:
    parts = {name: getattr(transfer, name)[chosen] for name in ("waves", "lanes", "addresses")}
    return transfer._replace(**parts, data=[word[chosen] for word in transfer.data])

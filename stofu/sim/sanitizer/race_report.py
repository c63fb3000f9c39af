"""Puts races into words."""

import numpy as np

from stofu.sim.dispatch import Dispatch
from stofu.sim.ir.block import Space
from stofu.sim.ir.types import Array
from stofu.sim.sanitizer.log import Log, mention
from stofu.sim.sanitizer.ordering import Ordering, site_of, wave_of
from stofu.sim.sanitizer.shadow import Covered

_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


class RaceReport:
    def __init__(self, dispatch: Dispatch, log: Log, order: Ordering):
        self._dispatch, self._log, self._order = dispatch, log, order
        self._reported: dict[int, set[int]] = {}

    def rivals_of(self, site: int) -> list[int]:
        """The sites that it is already known to race with."""
        return list(self._reported.get(site, ()))

    def add(self, covered: Covered, entries: Array, rivals: Array) -> None:
        """Each entry races with the record beside it."""
        sites, own_site = site_of(rivals), covered.touch.site
        for site in np.flatnonzero(np.bincount(sites)).tolist():
            self._reported.setdefault(own_site, set()).add(site)
            self._reported.setdefault(site, set()).add(own_site)
            chosen = np.flatnonzero(sites == site)
            records = covered.records.take(entries.take(chosen))
            waves = 1 + int(np.count_nonzero(records[1:] != records[:-1]))
            self._describe(covered, entries.item(chosen[0]), rivals[chosen[:1]], waves)

    def _describe(self, covered: Covered, entry: int, rival: Array, count: int) -> None:
        transfer = covered.touch.transfer
        access, other = transfer.access, self._order.sites[site_of(rival).item()]
        index, within = divmod(entry * covered.shadow.cell_size, transfer.size)
        row, address = transfer.waves.item(index), transfer.addresses.item(index) + within
        who, advice = self._rival(wave_of(rival).item(), other.counter, row)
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
            wait = f"s_wait_{self._order.counter_names[counter]} 0"
            advice = f"between the two, put '{wait}', 's_barrier_signal -1' and 's_barrier_wait -1'"
            return f"wave {wave}", advice
        chosen = self._dispatch.workgroups
        position = self._dispatch.position(workgroup if chosen is None else chosen[workgroup])
        return f"wave {wave} of workgroup {position}", "use atomics, or a release and an acquire"

    def _place(self, space: Space, address: int) -> str:
        region = self._dispatch.memory.region_near(address) if space is Space.GLOBAL else None
        return f"byte {address - region.address} of {region.name}" if region else f"LDS byte {address}"

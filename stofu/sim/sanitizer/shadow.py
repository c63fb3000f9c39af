"""For each byte of one memory, the records of the accesses that a later one could race with."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from stofu.sim.ir.types import Array
from stofu.sim.memory import SLOT_BITS, Region
from stofu.sim.observer import Transfer
from stofu.sim.sanitizer.ordering import WAVE_BITS, Ordering, wave_of

Kind: TypeAlias = Literal["load", "store", "atomic load", "atomic store"]

_WIDEST_CELL = 16
_MAX_POSTPONED_LANES = 1 << 21
_MAX_POSTPONED = 256


@dataclass(eq=False)
class Touch:
    """One transfer's part in one memory."""

    transfer: Transfer
    site: int
    step_rows: Array
    step_records: Array
    start: Array | int
    """What to add to the transfer's addresses, for offsets in the memory: by row, or for all."""
    noted: bool = False
    has_met_barrier: bool = False

    @cached_property
    def offsets(self) -> Array:
        start = self.start if isinstance(self.start, int) else self.start.take(self.transfer.waves)
        offsets: Array = self.transfer.addresses.view(np.int64) + start
        return offsets

    @cached_property
    def records(self) -> Array:
        """For each lane."""
        by_row = np.zeros(self.step_rows.item(-1) + 1, np.uint64)
        by_row[self.step_rows] = self.step_records
        return by_row.take(self.transfer.waves)


class Shadow:
    """Cells start wide, and are split when an access is narrower or less aligned.

    A cell holds its last plain store. For each other kind it holds two records, of two workgroups or else of
    two waves where it can: a later access cannot be the own of both.
    """

    def __init__(self, contents: Array, order: Ordering, *, is_global: bool):
        self.contents = contents
        """The memory's bytes."""
        self.is_global = is_global
        self.cell_size = _WIDEST_CELL
        self._order = order
        self._tables: dict[tuple[str, int], Array] = {}
        self._loads: list[Touch] = []
        """Noted only when a store comes. In LDS, a barrier has usually made that needless by then."""
        self._postponed_lanes = 0
        self._stores: list[Touch] = []
        """In LDS, those that no barrier has settled."""

    def table(self, name: str, slot: int = 0, dtype: type = np.uint64) -> Array:
        if (name, slot) not in self._tables:
            self._tables[name, slot] = np.zeros(
                -(-self.contents.size // _WIDEST_CELL) * _WIDEST_CELL // self.cell_size, dtype
            )
        return self._tables[name, slot]

    def has(self, name: str, slot: int = 0) -> bool:
        return (name, slot) in self._tables

    def tables(self, kind: Kind) -> list[Array]:
        """Those that may hold a record which still matters."""
        if kind in ("store", "atomic store") and not self.is_global and not self._stores:
            return []
        if kind == "load":
            self.note_loads()
        return [self._tables[kind, slot] for slot in (0, 1) if (kind, slot) in self._tables]

    def cells(self, touch: Touch) -> tuple[Array, Array]:
        """The cells that it covers, lane by lane, and the record for each."""
        size, offsets = touch.transfer.size, touch.offsets
        bits = int(np.bitwise_or.reduce(offsets)) | size | self.cell_size
        if (narrowest := bits & -bits) < self.cell_size:
            self._tables = {
                key: table.repeat(self.cell_size // narrowest) for key, table in self._tables.items()
            }
            self.cell_size = narrowest
        first, count = offsets >> self.cell_size.bit_length() - 1, size // self.cell_size
        if count == 1:
            return first, touch.records
        return (first[:, None] + np.arange(count)).ravel(), touch.records.repeat(count)

    def postpone_load(self, touch: Touch) -> None:
        self._loads.append(touch)
        self._postponed_lanes += len(touch.transfer.waves)
        if self._postponed_lanes > _MAX_POSTPONED_LANES or len(self._loads) > _MAX_POSTPONED:
            self.note_loads()

    def note_loads(self) -> None:
        for touch in self._loads:
            if not touch.noted:
                self.note("load", *self.cells(touch))
        # A load that outlasted a barrier must displace those that did not. So one in flight is kept.
        for touch in self._loads:
            if touch.has_met_barrier:
                cells, records = self.cells(touch)
                is_open = ~self._order.is_settled(records)
                self.note("load", cells[is_open], records[is_open])
            touch.noted, touch.has_met_barrier = True, False
        self._loads = [
            touch
            for touch in self._loads[-_MAX_POSTPONED // 2 :]
            if not self._order.is_complete(touch.step_records).all()
        ]
        self._postponed_lanes = 0

    def note_unsettled(self, touch: Touch) -> None:
        if not self.is_global:
            # A wave's LDS operations complete in order, so its newest store stands for the earlier ones.
            is_repeat = self._stores and self._stores[-1].step_rows is touch.step_rows
            self._stores[-1:] = [touch] if is_repeat else [*self._stores[-1:], touch]

    def after_barrier(self) -> None:
        def is_open(touch: Touch) -> bool:
            return not self._order.is_settled(touch.step_records).all()

        self._stores = list(filter(is_open, self._stores))
        if self.is_global:  # other workgroups share no barrier
            self._loads = [touch for touch in self._loads if not touch.noted or is_open(touch)]
        else:
            self._loads = list(filter(is_open, self._loads))
        for touch in self._loads:
            touch.has_met_barrier = True
        self._postponed_lanes = sum(len(touch.transfer.waves) for touch in self._loads)

    def after_batch(self) -> None:
        self.note_loads()
        self._loads = []

    def note(self, kind: Kind, cells: Array, records: Array) -> None:
        """For every kind but plain stores."""
        # Once two workgroups are noted, nothing more can be learnt.
        if self.has(kind, 2) and (is_shared := self._tables[kind, 2].take(cells)).any():
            wanted = np.flatnonzero(~is_shared)
            cells, records = cells.take(wanted), records.take(wanted)
        first = self.table(kind)
        old = first.take(cells)
        first[cells] = records
        new = first.take(cells)
        is_kept = new == records
        if not is_kept.all():
            # Entries come in wave order, so a cell's lowest and highest waves stand for those between.
            first[cells[::-1]] = records[::-1]
            lowest = np.flatnonzero((first.take(cells) == records) & ~is_kept)
            first[cells] = records
            self._keep_second(kind, cells.take(lowest), records.take(lowest), new.take(lowest))
        if old.any():
            displaced = np.flatnonzero(((old ^ new) & WAVE_BITS != 0) & (old != 0) & is_kept)
            self._keep_second(kind, cells.take(displaced), old.take(displaced), new.take(displaced))

    def _keep_second(self, kind: Kind, cells: Array, records: Array, firsts: Array) -> None:
        if not cells.size:
            return
        second, is_shared = self.table(kind, 1), self.table(kind, 2, bool)
        per_workgroup = self._order.per_workgroup
        is_foreign = wave_of(records) // per_workgroup != wave_of(firsts) // per_workgroup
        second[cells[is_foreign]], is_shared[cells[is_foreign]] = records[is_foreign], True
        local = np.flatnonzero(~is_shared.take(cells))
        local = local[~self._order.is_settled(records.take(local))]
        second[cells.take(local)] = records.take(local)


def global_shadows(regions: Iterable[Region], order: Ordering) -> dict[int, tuple[Shadow, int]]:
    """By slot, with what to add to an address. Views of one buffer share one. Read-only data needs none."""
    shadows: dict[int, tuple[Shadow, int]] = {}
    for group in _overlapping(regions):
        if any(region.read_only < region.data.size for region in group):
            first = group[0].host_address
            size = max(region.host_address + region.data.size for region in group) - first
            contents = np.lib.stride_tricks.as_strided(group[0].data, (size,), (1,), writeable=False)
            shadow = Shadow(contents, order, is_global=True)
            for region in group:
                shadows[region.address >> SLOT_BITS] = shadow, region.host_address - first - region.address
    return shadows


def _overlapping(regions: Iterable[Region]) -> list[list[Region]]:
    groups: list[list[Region]] = []
    end = 0
    for region in sorted(regions, key=lambda region: region.host_address):
        if region.host_address >= end:
            groups.append([])
        groups[-1].append(region)
        end = max(end, region.host_address + region.data.size)
    return groups

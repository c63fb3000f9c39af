"""Plain stores, which race with each other only if their values differ.

A cell is contested while it holds a value that several waves stored with nothing between them. To store
that value again is harmless, except to the accesses from before the cell had it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stofu.sim.ir.types import Array
from stofu.sim.sanitizer.ordering import WAVE_BITS, wave_of
from stofu.sim.sanitizer.shadow import STALE_TABLES, Covered
from stofu.sim.sanitizer.touches import Scattered

_AGREED = "agreed"
"""A table with a bit for each wave, modulo 64, that stored a contested cell's value."""


class Clash(NamedTuple):
    entries: Array
    rivals: Array
    """A record for each."""


def repeats(covered: Covered, earlier: Array, unordered: Array) -> tuple[Array, Array]:
    """Which entries change their cell's value, and which only repeat a contested one.

    `earlier` has each cell's last store or 0, and `unordered` the entries that nothing orders after it.
    """
    shadow, _, cells, _ = covered
    held = shadow.contents[: shadow.contents.size // shadow.cell_size * shadow.cell_size]
    changes = (earlier == 0) | _differ(_values(covered), _by_cell(held, shadow.cell_size)[cells])
    is_contested = np.zeros(len(cells), bool)
    if shadow.has(_AGREED):
        is_contested = shadow.table(_AGREED).take(cells) != 0
    is_contested[unordered] = True
    return changes, is_contested & ~changes


def retire(covered: Covered, changes: Array | None, kinds: list[str]) -> None:
    """Sets aside what belongs to the old value of the cells that change. None means all of them."""
    shadow, cells = covered.shadow, covered.cells if changes is None else covered.cells[changes]
    if shadow.has(_AGREED):
        shadow.table(_AGREED)[cells] = 0
    for kind in kinds:
        if (records := shadow.table(kind).take(cells)).any():
            shadow.table(STALE_TABLES[kind])[cells] = records


def note(covered: Covered) -> Clash | None:
    """Makes it each cell's last store. Returns the entries that clash with another wave of the same step."""
    shadow, _, cells, records = covered
    table = shadow.table("store")
    table[cells] = records
    together = np.flatnonzero((table.take(cells) ^ records) & WAVE_BITS != 0)
    if not together.size:
        return None
    table[cells] = np.arange(len(cells), dtype=np.uint64)  # borrowed, to learn which entry wins each cell
    winners = table.take(cells).view(np.int64)
    table[cells] = records
    values, is_mixed = _values(covered), np.zeros(len(cells), bool)
    is_mixed[winners[_differ(values, values.take(winners, 0))]] = True
    clashes = is_mixed.take(winners.take(together))
    agreeing, clashing = together[~clashes], together[clashes]
    agree(covered, agreeing, records.take(agreeing), records.take(winners.take(agreeing)))
    return Clash(clashing, records.take(winners.take(clashing)))


def agree(covered: Covered, entries: Array, replaced: Array, kept: Array) -> None:
    """Notes pairs of waves that stored one value. Each may read it back, whichever store came last."""
    if not entries.size:
        return
    shadow, cells = covered.shadow, covered.cells.take(entries)
    table, bits = shadow.table(_AGREED), _wave_bits(replaced) | _wave_bits(kept)
    new = np.flatnonzero(bits & ~table.take(cells))
    np.bitwise_or.at(table, cells.take(new), bits.take(new))
    shadow.add("equal store", Scattered(cells * shadow.cell_size, shadow.cell_size, replaced))


def has_agreed(covered: Covered) -> Array | None:
    """Which entries belong to a wave that stored the contested value itself."""
    if not covered.shadow.has(_AGREED):
        return None
    return np.asarray(covered.shadow.table(_AGREED).take(covered.cells) & _wave_bits(covered.records) != 0)


def _wave_bits(records: Array) -> Array:
    return np.uint64(1) << (wave_of(records) & 63).view(np.uint64)


def _by_cell(data: Array, cell_size: int) -> Array:
    """Bytes as [cell, part of it]."""
    width = min(cell_size, 8)
    return data.view(f"u{width}").reshape(-1, cell_size // width)


def _values(covered: Covered) -> Array:
    transfer = covered.touch.transfer
    stored = np.stack(transfer.data, 1).view(np.uint8)[:, : transfer.size]
    return _by_cell(stored.ravel(), covered.shadow.cell_size)


def _differ(first: Array, second: Array) -> Array:
    differs: Array = first != second
    return differs[:, 0] | differs[:, -1]

"""The waves that run a block together, and their view of registers and memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stofu.sim.batch import Batch
from stofu.sim.batched.lanes import spread
from stofu.sim.batched.transfer import transfer
from stofu.sim.ir.block import Access, Check, Space
from stofu.sim.ir.types import U32, Array
from stofu.sim.memory import SLOT_BITS
from stofu.sim.observer import Transfer
from stofu.sim.registers import EXEC, ORIGIN, V0


def _everywhere(words: Array, value: int) -> bool:
    return words.tobytes() == value.to_bytes(4, "little") * words.size


class _Part(NamedTuple):
    """The entries of an access that fall in one array."""

    entries: Array | slice
    data: Array
    offsets: Array


class Group:
    def __init__(self, batch: Batch, waves: Array):
        self.batch = batch
        self.waves = waves
        first, last = waves.item(0), waves.item(-1)
        self.rows: Array | slice = slice(first, last + 1) if last - first + 1 == len(waves) else waves
        self.on_transfer: Callable[[Transfer], None] | None = None

    def all_active(self) -> bool:
        words = self.batch.scalars[EXEC : EXEC + self.batch.dispatch.wave_size // 32, self.rows]
        return _everywhere(words, U32.ones)

    def read(self, number: int) -> Array:
        """Possibly the register's own storage."""
        if number >= V0:
            lanes: Array = self.batch.vgprs[number - V0]
            return lanes[self.rows] if isinstance(self.rows, slice) else lanes.take(self.rows, 0)
        column: Array = self.batch.scalars[number][self.rows, None]
        return column[:1] if len(column) > 1 and _everywhere(column, column.item(0)) else column

    def write(self, number: int, value: Array) -> None:
        if number >= V0:
            self.batch.vgprs[number - V0][self.rows] = value
        else:
            self.batch.scalars[number][self.rows] = value[:, 0]

    def read_indexed(self, numbers: Array, vector: bool) -> Array:
        if vector:
            return np.asarray(self.batch.vgprs[numbers[:, 0] - V0, self.waves])
        return self.batch.scalars[numbers[:, 0], self.waves][:, None]

    def write_indexed(self, numbers: Array, value: Array) -> None:
        if numbers.item(0) >= V0:
            self.batch.vgprs[numbers[:, 0] - V0, self.waves] = value
        else:
            self.batch.scalars[numbers[:, 0], self.waves] = value[:, 0]

    def clock(self) -> Array:
        return self.batch.steps[self.rows, None].copy()

    def check(self, check: Check, condition: Array) -> None:
        if condition.any():
            wave = self.waves[condition.argmax()]
            self.batch.stop(wave, self.batch.faults(wave).check(check, int(self.batch.scalars[ORIGIN, wave])))

    def access(self, access: Access, low: Array, high: Array, mask: Array, *data: Array) -> list[Array]:
        if not access.ragged:
            return self._access(access, access.size, 0, low, high, mask, data)
        if self.on_transfer is None and ((mask == 0) | (mask == access.words)).all():
            return self._access(access, access.size, 0, low, high, mask != 0, data)
        address = high.astype(np.uint64) << 32 | low
        self._check_ragged(access, address, mask)
        words = []
        for word in range(access.words):
            halves = (address + 4 * word).astype(np.uint32), (address + 4 * word >> 32).astype(np.uint32)
            words += self._access(access, 4, word, *halves, mask > word, data[word : word + 1])
        return words

    def _check_ragged(self, access: Access, address: Array, counts: Array) -> None:
        """Finds the first faulty lane before any dword moves."""
        shape = len(self.waves), 1 if access.scalar else self.batch.dispatch.wave_size
        entries = np.flatnonzero(spread(counts, *shape))
        addresses, sizes = (spread(each, *shape).ravel()[entries] for each in (address, 4 * counts))
        self._stop_at_fault(access, entries, shape[1], addresses, sizes)

    def _access(
        self,
        access: Access,
        size: int,
        word: int,
        low: Array,
        high: Array,
        mask: Array,
        data: Sequence[Array],
    ) -> list[Array]:
        shape = len(self.waves), 1 if access.scalar else self.batch.dispatch.wave_size
        if self.batch.fault:
            mask = mask & (self.waves < self.batch.first_stopped)[:, None]
        elif self._is_one_load(access, low, high, mask):
            shape = 1, 1
        entries = None if mask.all() else np.flatnonzero(spread(mask, *shape))

        def pick(x: Array) -> Array:
            flat = spread(x, *shape).ravel()
            return flat if entries is None else flat.take(entries)

        def restore(x: Array) -> Array:
            if entries is None:
                return x.reshape(shape)
            full = np.zeros(shape, x.dtype)
            full.ravel()[entries] = x
            return full

        lows, highs = pick(low), high.ravel() if high.size == 1 else pick(high)
        dtype = data[0].dtype if access.combine else np.dtype(np.uint32)
        count = {"load": -(-size // 4), "store": 0, "atomic": 1}[access.kind]
        if not lows.size:
            return [np.zeros((1, 1), dtype)] * count
        parts = self._locate(access, size, lows, highs, entries, shape[1])
        if parts is None:
            indices = np.arange(lows.size) if entries is None else entries
            self._stop_at_fault(
                access, indices, shape[1], highs.astype(np.uint64) << 32 | lows, np.array(size)
            )
            return self._access(access, size, word, low, high, mask, data)

        values = list(map(pick, data))
        if access.kind == "store":
            self._report(access, size, word, entries, shape[1], lows, highs, values)
        if len(parts) == 1:
            results = transfer(access, size, parts[0].data, parts[0].offsets, values)
        else:
            results = [np.empty(lows.size, dtype) for _ in range(count)]
            for chosen, array, offsets in parts:
                moved = transfer(access, size, array, offsets, [value[chosen] for value in values])
                for result, part in zip(results, moved, strict=True):
                    result[chosen] = part
        if results:
            self._report(access, size, word, entries, shape[1], lows, highs, results)
        return list(map(restore, results))

    def _is_one_load(self, access: Access, *operands: Array) -> bool:
        """Whether every lane of every wave loads the same bytes."""
        shared = access.kind == "load" and access.space is Space.GLOBAL and self.on_transfer is None
        return shared and all(each.size == 1 for each in operands)

    def _locate(
        self, access: Access, size: int, lows: Array, highs: Array, entries: Array | None, columns: int
    ) -> list[_Part] | None:
        """None if any entry faults."""
        if access.combine and np.bitwise_or.reduce(lows) & size - 1:
            return None
        if access.space is not Space.GLOBAL:
            storage, limit = self.batch.storage(access.space)
            if int(lows.max()) + size > limit:
                return None
            bases = self._bases(access.space, columns, storage.shape[-1])
            return [
                _Part(
                    slice(None), storage.ravel(), lows + (bases if entries is None else bases.take(entries))
                )
            ]
        if highs.size == 1 or highs.min() == highs.max():
            chosen: list[tuple[int, Array | slice]] = [(highs.item(0), slice(None))]
        else:
            chosen = [(high, np.flatnonzero(highs == high)) for high in np.unique(highs).tolist()]
        parts = []
        for high, which in chosen:
            region, offsets = self.batch.dispatch.memory.region_near(high << 32), lows[which]
            if region is None:
                return None
            start = (high << 32) - region.address
            if start + int(offsets.max()) + size > region.data.size:
                return None
            if access.kind != "load" and region.read_only and start + int(offsets.min()) < region.read_only:
                return None
            parts.append(_Part(which, region.data[start:], offsets))
        return parts

    def _bases(self, space: Space, columns: int, stride: int) -> Array:
        """Where each lane's LDS or scratch starts."""
        if space is Space.SCRATCH:
            bases: Array = (self.waves[:, None] * columns + np.arange(columns)).ravel() * stride
            return bases.astype(np.uint32)
        bases = self.waves // self.batch.waves_per_workgroup * stride
        return np.asarray(bases.repeat(columns), np.uint32)

    def _stop_at_fault(
        self, access: Access, entries: Array, columns: int, addresses: Array, sizes: Array
    ) -> None:
        sizes = np.broadcast_to(sizes, addresses.shape).astype(np.uint64)
        if access.space is Space.GLOBAL:
            faulty = np.ones(len(addresses), bool)
            for region in self.batch.dispatch.memory.regions.values():
                offsets = addresses - np.uint64(region.address)
                inside = (offsets >> SLOT_BITS == 0) & (offsets + sizes <= region.data.size)
                faulty &= ~(inside & (offsets >= (0 if access.kind == "load" else region.read_only)))
        else:
            faulty = addresses + sizes > self.batch.storage(access.space)[1]
        if access.combine:
            faulty |= addresses % sizes != 0
        if faulty.any():
            first = faulty.argmax()
            row, lane = divmod(int(entries[first]), columns)
            faults = self.batch.faults(self.waves[row])
            self.batch.stop(
                self.waves[row], faults.access(access, lane, int(addresses[first]), int(sizes[first]))
            )

    def _report(
        self,
        access: Access,
        size: int,
        word: int,
        entries: Array | None,
        columns: int,
        lows: Array,
        highs: Array,
        data: list[Array],
    ) -> None:
        if self.on_transfer and access.space is not Space.BARRIER:
            rows, lanes = np.divmod(np.arange(lows.size) if entries is None else entries, columns)
            addresses = highs.astype(np.uint64) << 32 | lows
            self.on_transfer(Transfer(access, size, word, self.waves[rows], lanes, addresses, data))

"""The global address space: host arrays at device addresses, with wide unmapped gaps between them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from stofu.errors import StofuError
from stofu.sim.ir.types import Array

SLOT_BITS = 36
"""Each region starts a 64 GiB slot of its own, so a wild 32-bit index does not reach another."""
SLOTS = 1 << 48 - SLOT_BITS
MAX_REGION_BYTES = 1 << SLOT_BITS - 1

# Flat addresses with these high words reach LDS and scratch.
SHARED_APERTURE = 1 << 48
PRIVATE_APERTURE = 2 << 48

CODE_BASE = 1 << SLOT_BITS
"""Where `lay_out` puts a module that is to run."""


@dataclass(frozen=True, eq=False)
class Region:
    name: str
    """For messages: `argument 2`."""
    address: int
    data: Array
    """The host's own bytes, not a copy. Regions over the same bytes alias."""
    read_only: int
    """How many bytes, from the start, refuse stores."""

    @property
    def host_address(self) -> int:
        return int(self.data.__array_interface__["data"][0])


class Memory:
    def __init__(self) -> None:
        self.regions: dict[int, Region] = {}
        """By slot."""
        self._last_slot = 1

    def map(self, array: Array, name: str, *, writable: bool = True) -> Region:
        """Gives a C-contiguous array an address. A read-only array stays read-only."""
        if array.nbytes > MAX_REGION_BYTES:
            raise StofuError(f"{name} is larger than {MAX_REGION_BYTES >> 30} GiB")
        if not array.flags.c_contiguous or array.dtype.hasobject:
            raise StofuError(f"{name} is not a C-contiguous array of plain data")
        slot, data = self._free_slot(), bytes_of(array)
        read_only = 0 if writable and array.flags.writeable else data.size
        region = self.regions[slot] = Region(name, slot << SLOT_BITS, data, read_only)
        return region

    def map_code(self, region: Region) -> None:
        """Loads a module's sections, in place of any that were loaded before."""
        self.regions[region.address >> SLOT_BITS] = region

    def unmap(self, region: Region) -> None:
        del self.regions[region.address >> SLOT_BITS]

    def region_near(self, address: int) -> Region | None:
        """The region whose slot holds the address, which may lie past its end."""
        return self.regions.get(address >> SLOT_BITS)

    def _free_slot(self) -> int:
        # Slots are reused as late as possible, so that a stale pointer still traps.
        for step in range(1, SLOTS + 1):
            slot = (self._last_slot + step) % SLOTS
            if slot > CODE_BASE >> SLOT_BITS and slot not in self.regions:
                self._last_slot = slot
                return slot
        raise StofuError(f"at most {SLOTS - 2} buffers can be mapped at once")


def bytes_of(array: Any) -> Array:
    return np.asarray(array).reshape(-1).view(np.uint8)

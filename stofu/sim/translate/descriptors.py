"""Buffer descriptors, as sections 9.4 and 9.6 of the RDNA4 ISA guide define them."""

from __future__ import annotations

from collections.abc import Sequence

from stofu.sim.ir.types import U32
from stofu.sim.ir.value import Value, constant, select
from stofu.sim.primitives import LANE, maximum
from stofu.sim.translate.wave import Wave


def less(a: Value, b: Value) -> Value:
    """`a - b`, or 0."""
    return maximum(a, b) - b


class Descriptor:
    def __init__(self, words: Sequence[Value]):
        low, high, self.records, flags = words
        self.base = low, high & 0xFFFF
        scale = flags >> 18 & 3  # times 1, 4, 8 or 32
        self.stride = (high >> 16 & 0x3FFF) << (constant(0x5320, U32) >> scale * 4 & 7)
        self._swizzle = high >> 30
        self._element = select(self._swizzle == 3, 16, 4)
        self._interleaved = select(self._swizzle == 0, 1, constant(8, U32) << (flags >> 21 & 3))
        """How many records' elements alternate in memory. A linear buffer is the case of one."""
        self._adds_lane = flags >> 23 & 1
        self._range_check = flags >> 28 & 3  # OOB_SELECT
        self._is_bound = (flags & (0x3F << 12 | 1 << 23)) != 0  # it has a format, or adds the lane id
        self._is_image = flags >> 30 != 0

    def require_defined(self, wave: Wave, size: int, soffset: Value) -> None:
        """AMD's guides for RDNA3 and RDNA4 disagree on whether `soffset` is swizzled."""
        unclear = (self._swizzle == 2) | (self._element < size) | (soffset != 0)
        wave.trap_if(
            self._is_image | (self._swizzle != 0) & unclear,
            "unsupported",
            f"{wave.placed.resolved.spec.mnemonic} cannot be simulated with an image's descriptor, or with a"
            " swizzle that is reserved, has an soffset, or has elements narrower than the access",
        )

    def record(self, index: Value) -> Value:
        return index + LANE * self._adds_lane

    def distance(self, record: Value, offset: Value) -> Value:
        """In bytes from the base."""
        others = self._interleaved - 1
        start = (record & ~others) * self.stride + (record & others) * self._element
        return start + offset + (offset & -self._element) * others

    def room(self, record: Value, offset: Value, soffset: Value) -> Value:
        """How many bytes are in range from there on."""
        by_record = (self._range_check == 3) & (self._swizzle != 0) & (self.stride != 0)
        check = select(by_record, 0, self._range_check)
        limit = select(check == 0, self.stride, select(check == 3, less(self.records, soffset), U32.highest))
        exists = (check == 3) | (select(check == 2, 0, record) < self.records)
        return less(select(exists & self._is_bound, limit, 0), offset)

"""The rows of a target's tables, after inheritance."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Cost(NamedTuple):
    cycles: int
    """Cycles to issue."""
    latency: int
    """Cycles until the result can be used."""


@dataclass(frozen=True)
class Arch:
    """`DEF_ARCH`."""

    name: str
    version: tuple[int, int, int]
    wavefront: int
    max_vgpr: int
    max_sgpr: int
    max_agpr: int
    default_cost: Cost
    total_vgpr_per_simd: int
    vgpr_alloc_granule: int
    max_waves_per_simd: int
    features: frozenset[str] = frozenset()
    """What stofu can do beyond text: `Encode`, `Simulate`, `Lint`."""


@dataclass(frozen=True, eq=False)
class Slot:
    """A place for one operand."""

    position: str
    """`D0`, `S1` and so on. Sources are numbered as the instruction's meaning takes them."""
    field: str
    """The encoding's name for it: `vdst`, `src0`, `vaddr`, `saddr`, `vdata`, `soffset`."""
    kind: str
    """Which operands fit: `vgpr`, `src`, `sreg`, `label` and the rest of the `.def` types."""
    bits: int
    dtype: str = ""
    """How the bits are read: `b32`, `i16`, `u64`, `f32`, `bf16`, `pk_f16`. Empty for untyped data."""
    lane_mask: bool = False
    """One bit a lane, so its width follows the wave size."""
    read_write: bool = False
    """A destination that is also read."""

    @property
    def is_destination(self) -> bool:
        return self.position[0] == "D"


@dataclass(frozen=True, eq=False)
class Form:
    """One encoding of an instruction."""

    microcode: str
    """`SOP2`, `VOP2`, `VOP3`, `VGLOBAL` and so on."""
    suffix: str
    """`e32`, `e64`, or empty if the instruction has one form."""
    slots: tuple[Slot, ...]
    """In assembly order."""


@dataclass(frozen=True, eq=False)
class Spec:
    """One instruction row."""

    mnemonic: str
    unit: str
    flags: frozenset[str]
    """Names from `Flags.def`, without `IF_`."""
    forms: tuple[Form, ...]
    """Shortest first."""
    cost: Cost
    logical: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    """The counters that it raises: `loadcnt`, `storecnt`, `dscnt`, `kmcnt`."""
    waits: tuple[str, ...] = ()
    """The counters that it waits on."""
    implicit_reads: tuple[str, ...] = ()
    """`exec`, `vcc`, `scc`, `m0` or `mode`."""
    implicit_writes: tuple[str, ...] = ()
    access: str = ""
    """What memory holds for one lane: `u8`, `i16`, `b32`, `b128`, `f32`. Empty without a memory access."""
    dual: str = ""
    """On an instruction that can be half of a VOPD pair, that half's mnemonic."""
    swapped: str = ""
    """The mnemonic that gives the same result with the first two sources exchanged."""
    extra: Mapping[str, object] = field(default_factory=dict)
    """Keys that stofu keeps and does not use."""


@dataclass(frozen=True)
class LogicalSpec:
    """One row of the logical table."""

    name: str
    description: str
    sources: int
    required_sources: int
    has_destination: bool
    category: str
    flags: frozenset[str]

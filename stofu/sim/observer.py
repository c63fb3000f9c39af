"""How tools watch the NumPy engine run."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from stofu.sim.batch import Batch
from stofu.sim.ir.block import Access, Block
from stofu.sim.ir.types import Array
from stofu.sim.ir.value import Value


class Step(NamedTuple):
    """Some waves, all at one place, running one block."""

    batch: Batch
    waves: Array
    """Rows of the batch, ascending."""
    block: Block
    value: Callable[[Value], Array]
    """From `access` on, what a value of the block came to. It broadcasts to [len(waves), lanes]."""


class Transfer(NamedTuple):
    """One memory access, with an entry in each array for each lane that took part, in wave and lane order."""

    access: Access
    size: int
    """Bytes an entry. A ragged access arrives a dword at a time."""
    waves: Array
    """Rows of the batch."""
    lanes: Array
    addresses: Array
    """U64. For LDS and scratch, within the workgroup's or the lane's own."""
    data: list[Array]
    """The U32s loaded or about to be stored, or an atomic's old value."""


class Observer:
    """Every method does nothing. An exception from one ends the run, and passes to the caller."""

    single_step = True
    """Whether each block is one instruction. Either way, every register is up to date between blocks."""

    def start(self, batch: Batch) -> None:
        """The batch's registers are set, and nothing has run."""

    def before(self, step: Step) -> None: ...

    def access(self, step: Step, transfer: Transfer) -> None:
        """After a load or an atomic, and before a store. Registers still hold their old values."""

    def computed(self, step: Step) -> None:
        """Every value is known, and registers still hold their old ones."""

    def after(self, step: Step) -> None:
        """Registers are written. `step.block.status` says whether the waves now wait, or have ended."""

    def released(self, batch: Batch, waves: Array) -> None:
        """These waves' barrier wait is over."""

    def finish(self, batch: Batch) -> None:
        """Every wave has ended, or `batch.fault` is about to be raised."""

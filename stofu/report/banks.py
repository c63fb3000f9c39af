"""Counts LDS bank conflicts while a kernel runs.

The model: 32 banks of 4 bytes. Consecutive lanes are served in groups that move at most 128 bytes, and a
group takes one pass for each different word that it wants from its busiest bank. Lanes that load or store
one word share a pass; atomics do not.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from stofu.dialects.instructions import GfxOp
from stofu.report.figures import BankUse
from stofu.sim.ir.block import Space
from stofu.sim.ir.types import Array
from stofu.sim.observer import Observer, Step, Transfer

BANKS = 32
_WORD_BITS = 16  # of a word's number within LDS
_LANE_BITS = 6


class BankCounter(Observer):
    single_step = False

    def __init__(self) -> None:
        self.uses: dict[GfxOp, BankUse] = defaultdict(BankUse)

    def access(self, step: Step, transfer: Transfer) -> None:
        if transfer.access.space is not Space.LDS or not transfer.lanes.size:
            return
        passes = _passes(transfer)
        use = self.uses[transfer.access.placed.op]
        use.passes += int(passes.sum())
        use.ideal += len(passes)
        use.worst = max(use.worst, int(passes.max()))


def _passes(transfer: Transfer) -> Array:
    """For each group that has an active lane."""
    width = -(-transfer.size // 4)
    group_lanes = BANKS >> (width - 1).bit_length()
    groups = transfer.waves.astype(np.int64) << _LANE_BITS | transfer.lanes.astype(np.int64) // group_lanes
    words = transfer.addresses.astype(np.int64)[:, None] // 4 + np.arange(width)
    wanted = (groups[:, None] << _WORD_BITS | words).ravel()
    if transfer.access.kind != "atomic":
        wanted = np.unique(wanted)
    _, rows = np.unique(wanted >> _WORD_BITS, return_inverse=True)
    counts = np.bincount(rows * BANKS + wanted % BANKS, minlength=(rows.max() + 1) * BANKS)
    passes: Array = counts.reshape(-1, BANKS).max(axis=1)
    return passes

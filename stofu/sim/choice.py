"""When `engine="auto"` leaves NumPy for the JIT.

It does so, mid-run if need be, once the work in sight would cost more than compiling the code met so far.
Both costs are estimated from counts, and not measured, so the choice repeats.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass

from stofu.sim.dispatch import Dispatch
from stofu.sim.ir.block import Block
from stofu.sim.jit.host import why_unavailable

# Rough costs in microseconds. Only their ratios matter.
_NUMPY_BLOCK, _NUMPY_INSTRUCTION, _NUMPY_WAVE_INSTRUCTION = 4.0, 1.5, 0.02
_NUMPY_WEIGHTS = {"WMMA": 150, "Atomic": 60, "Load": 8, "Store": 8, "Transcendental": 8}
_JIT_LOAD, _JIT_START, _JIT_INSTRUCTION, _JIT_LAUNCH = 120_000, 40_000, 400, 500


@dataclass
class _History:
    compiled: bool = False
    lost: float = 0.0
    """What earlier launches would have saved on the JIT."""


class Choice:
    def __init__(self, dispatch: Dispatch, remember: bool, most_steps: int):
        """With `remember`, earlier launches of the kernel count too. NumPy never passes `most_steps`."""
        self.dispatch = dispatch
        self.begun = 0
        """Workgroups."""
        cache = dispatch.program.cache if remember else {}
        self._history: _History = cache.setdefault((_History, dispatch.kernel), _History())
        self._steps_left = most_steps
        self._spent = 0.0
        is_loaded = remember and "llvmlite.binding" in sys.modules
        self._compile_cost = _JIT_START + (0 if is_loaded else _JIT_LOAD) - self._history.lost
        self._weights: dict[int, int] = {}

    @property
    def compiled(self) -> bool:
        return self._history.compiled

    def should_switch(self, block: Block, waves: int) -> bool:
        """After NumPy has run a block."""
        if block.place not in self._weights:
            self._weights[block.place] = sum(_weight(each.resolved.flags) for each in block.instructions)
            self._compile_cost += len(block.instructions) * _JIT_INSTRUCTION
        each_instruction = _NUMPY_INSTRUCTION + waves * _NUMPY_WAVE_INSTRUCTION
        self._spent += _NUMPY_BLOCK + self._weights[block.place] * each_instruction
        self._steps_left -= len(block.instructions)
        pays = self._spent * self.dispatch.count > self._compile_cost * self.begun
        if (pays or self._steps_left < 0) and not why_unavailable():
            self._history.compiled = True
            return True
        return False

    def finish_on_numpy(self) -> None:
        self._history.lost += max(self._spent - _JIT_LAUNCH, 0)


def _weight(flags: frozenset[str]) -> int:
    return max((_NUMPY_WEIGHTS.get(flag, 1) for flag in flags), default=1)

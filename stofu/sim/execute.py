"""Runs a dispatch on the engine that was asked for.

`auto` starts on NumPy, and moves the waves to the JIT, mid-run if need be, once the work in sight would cost
more than compiling the code met so far. Both costs are estimated from counts, so the choice repeats.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TypeAlias

from stofu.errors import StofuError, suggestion
from stofu.sim.batch import Batch
from stofu.sim.batched.engine import Engine, workgroups_per_batch
from stofu.sim.dispatch import Dispatch
from stofu.sim.ir.block import Block
from stofu.sim.jit.host import why_unavailable
from stofu.sim.observer import Observer

Progress: TypeAlias = Callable[[int, int], None]

ENGINES = ("auto", "numpy", "jit")
MAX_THREADS = 1024
# The default step limits: each takes its engine some seconds.
NUMPY_MAX_STEPS = 5_000_000
JIT_MAX_STEPS = 200_000_000

# Rough costs in microseconds. Only their ratios matter.
_NUMPY_BLOCK, _NUMPY_INSTRUCTION, _NUMPY_WAVE_INSTRUCTION = 4.0, 1.5, 0.012
_NUMPY_WEIGHTS = {"WMMA": 150, "Atomic": 60, "Load": 8, "Store": 8, "Transcendental": 8}
_JIT_START, _JIT_INSTRUCTION = 100_000, 400


def execute(
    dispatch: Dispatch,
    *,
    engine: str = "auto",
    threads: int | None = None,
    observer: Observer | None = None,
    progress: Progress | None = None,
) -> int:
    """Returns the number of wave-instructions run, or raises a `Trap`.

    `progress` is told, now and then, how many workgroups are done and how many there are.
    """
    _check_options(engine, threads, observer)
    if dispatch.count == 0:
        return 0
    may_switch = engine == "auto" and observer is None
    # With one thread, results must not depend on what ran before.
    if engine == "jit" or (
        may_switch and threads != 1 and dispatch.program.cache.get(("hot", dispatch.kernel))
    ):
        return _run_jit(dispatch, threads, progress)
    account = _Account(dispatch) if may_switch else None
    instructions = done = 0
    for workgroups in dispatch.chunks(workgroups_per_batch(dispatch)):
        batch, done = Batch(dispatch, workgroups, observer is not None), done + len(workgroups)
        finished = _run_batch(batch, observer, account, done)
        instructions += int(batch.steps.sum())
        if not finished:
            dispatch.program.cache["hot", dispatch.kernel] = True
            return instructions + _run_jit(dispatch, threads, progress, batch, done)
        if progress:
            progress(done, dispatch.count)
    return instructions


def _check_options(engine: str, threads: int | None, observer: Observer | None) -> None:
    if engine not in ENGINES:
        raise StofuError(
            f"unknown engine '{engine}'{suggestion(str(engine), ENGINES) or '; use auto, numpy or jit'}"
        )
    if threads is not None and threads not in range(1, MAX_THREADS + 1):
        raise StofuError(f"threads must be between 1 and {MAX_THREADS}, not {threads!r}")
    if engine == "jit" and observer:
        raise StofuError("the JIT engine cannot check or trace a kernel; use the numpy or auto engine")
    if engine == "jit" and (reason := why_unavailable()):
        raise StofuError(f"the JIT engine is not available: {reason}")


class _Account:
    """Weighs the NumPy engine's work against the cost of compiling."""

    def __init__(self, dispatch: Dispatch):
        self.dispatch = dispatch
        self.begun = 0
        """Workgroups."""
        self._spent = 0.0
        self._compile_cost = _JIT_START
        self._weights: dict[int, int] = {}
        self._steps = 0

    def jit_would_pay(self, block: Block, waves: int) -> bool:
        if block.place not in self._weights:
            self._weights[block.place] = sum(_weight(placed.resolved.flags) for placed in block.instructions)
            self._compile_cost += len(block.instructions) * _JIT_INSTRUCTION
        self._spent += _NUMPY_BLOCK + self._weights[block.place] * (
            _NUMPY_INSTRUCTION + waves * _NUMPY_WAVE_INSTRUCTION
        )
        self._steps += len(block.instructions)
        pays = self._spent * self.dispatch.count > self._compile_cost * self.begun
        # Switch before NumPy's own step limit can stop a kernel that the JIT would finish.
        return (pays or self._steps > NUMPY_MAX_STEPS // 2) and not why_unavailable()


def _weight(flags: frozenset[str]) -> int:
    return max(_NUMPY_WEIGHTS.get(flag, 1) for flag in flags) if flags else 1


def _run_batch(batch: Batch, observer: Observer | None, account: _Account | None, begun: int) -> bool:
    """Whether it ran to the end."""
    if account:
        account.begun = begun
    if observer:
        observer.start(batch)
    engine = Engine(batch, batch.dispatch.max_steps or NUMPY_MAX_STEPS, observer)
    finished = engine.run(account.jit_would_pay if account else None)
    if observer:
        observer.finish(batch)
    if batch.fault:
        raise batch.fault.trap(batch.dispatch)
    return finished


def _run_jit(
    dispatch: Dispatch,
    threads: int | None,
    progress: Progress | None,
    paused: Batch | None = None,
    begun: int = 0,
) -> int:
    from stofu.sim.jit import engine as jit

    engine = jit.Engine(dispatch, dispatch.max_steps or JIT_MAX_STEPS, int(threads or _cores()))
    if paused:
        engine.adopt(paused)
    return engine.run(begun, progress)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

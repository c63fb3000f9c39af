"""`uninitialized`: follows undefined bits through registers, LDS and scratch.

Copying them is no fault. They are reported when they reach global memory, an address or a branch.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stofu.backend.layout import Placed
from stofu.sim.batch import Batch
from stofu.sim.batched.lanes import spread
from stofu.sim.dispatch import Dispatch
from stofu.sim.ir.block import Access, Block, Space
from stofu.sim.ir.types import Array
from stofu.sim.ir.value import Value, in_order
from stofu.sim.observer import Step, Transfer
from stofu.sim.registers import V0, VGPRS, name_of
from stofu.sim.sanitizer import effects
from stofu.sim.sanitizer.log import Log, mention
from stofu.sim.sanitizer.memory_taints import FOLLOWED, MemoryTaints
from stofu.sim.sanitizer.register_taints import RegisterTaints
from stofu.sim.sanitizer.taint import Taint, Taints, Walk, any_lane, origin_among

_FIRST_LOAD = V0 + VGPRS
"""Origins below this are register numbers, and those from it stand for loads."""


class _Outline(NamedTuple):
    values: list[Value]
    """Arguments first, and effects in their order."""
    inputs: list[Value]
    read: Array
    written: Array
    """Register numbers, each as a column."""
    is_simple: bool
    """Whether nothing undefined can come but from its inputs."""


class UndefinedValues:
    def __init__(self, dispatch: Dispatch, log: Log):
        self._dispatch, self._log = dispatch, log
        self._outlines: dict[Block, _Outline] = {}
        self._transfers: dict[Access, Transfer] = {}
        self._load_origins: dict[tuple[int, Space], int] = {}

    def start(self, batch: Batch) -> None:
        self._batch = batch
        self._registers = RegisterTaints(batch, self._dispatch.defined_registers)
        self._memory = MemoryTaints(batch)

    def access(self, step: Step, transfer: Transfer) -> None:
        if transfer.access.space in FOLLOWED:
            self._transfers[transfer.access] = transfer

    def computed(self, step: Step) -> None:
        block, rows, registers = step.block, step.waves, self._registers
        outline = self._outlines.get(block) or self._outlines.setdefault(block, self._outline(block))
        dirty = np.flatnonzero(registers.is_dirty[outline.read, rows].any(1)).tolist()
        walk = Walk(step.value, self._dispatch.wave_size)
        for value in map(outline.inputs.__getitem__, dirty):
            walk.taints[value] = registers.read(value.detail, rows)
        for value in outline.values if dirty or not outline.is_simple else ():
            self._visit(step, walk, value)
        self._transfers.clear()
        if taint := walk.taints.get(block.next):
            self._report(step, block.instructions[-1], "decides where this goes", [taint])
        registers.is_dirty[outline.written, rows] = False
        for number, value in block.writes.items() if walk.taints else ():
            if value in walk.taints:
                registers.write(number, rows, walk.taints[value])
        for numbers, value in block.indexed_writes:
            self._check_index(step, walk, numbers)
            registers.write_indexed(step.value(numbers), rows, walk.taints.get(value))

    def _outline(self, block: Block) -> _Outline:
        indexed = [value for pair in block.indexed_writes for value in pair]
        values = in_order([*block.effects, block.next, *block.writes.values(), *indexed])
        inputs = [value for value in values if value.op == "register"]
        read = np.array([value.detail for value in inputs], np.intp)[:, None]
        written = np.array(list(block.writes), np.intp)[:, None]
        computed = [value for value in values if value.args]
        is_local = any(value.op == "access" and value.detail.space in FOLLOWED for value in values)
        return _Outline(computed, inputs, read, written, not (is_local or block.indexed))

    def _visit(self, step: Step, walk: Walk, value: Value) -> None:
        if value.op == "access":
            self._follow_access(step, walk, value)
        elif value.op == "indexed":
            self._check_index(step, walk, value.args[0])
            columns = self._dispatch.wave_size if value.varying else 1
            walk.taints[value] = self._registers.read_indexed(step.value(value.args[0]), step.waves, columns)
        elif value.op != "check":
            walk.visit(value)

    def _check_index(self, step: Step, walk: Walk, numbers: Value) -> None:
        if taint := walk.taints.get(numbers):
            self._report(step, step.block.instructions[0], "picks a register", [taint])

    def _follow_access(self, step: Step, walk: Walk, value: Value) -> None:
        access: Access = value.detail
        low, high, mask, *data = map(walk.taints.get, value.args)
        if low or high or mask or any(data):
            self._check_access(step, access, step.value(value.args[2]), [low, high], mask, data)
        if transfer := self._transfers.get(access):
            loaded = self._memory.follow(step, transfer, data)
            if any(bits is not None for bits in loaded):
                origin = self._load_origin(access)
                walk.results[value] = [None if bits is None else Taint(bits, origin) for bits in loaded]

    def _check_access(
        self, step: Step, access: Access, lanes: Array, address: Taints, mask: Taint | None, data: Taints
    ) -> None:
        if access.space is Space.BARRIER:
            return
        if self._report(step, access.placed, "is part of the address", address, lanes):
            return
        if access.space is Space.GLOBAL and access.kind != "load":
            stored = np.uint32((1 << 8 * min(access.size, 4)) - 1) if access.kind == "store" else None
            for word, taint in enumerate(data):
                kept = taint and (taint if stored is None else taint._replace(bits=taint.bits & stored))
                taking_part = lanes > word if access.ragged else lanes
                if self._report(step, access.placed, "is stored", [kept], taking_part):
                    return
        self._report(step, access.placed, "decides which lanes take part", [mask])

    def _load_origin(self, access: Access) -> Array:
        number = self._load_origins.setdefault((access.placed.address, access.space), len(self._load_origins))
        return np.full((1, 1), _FIRST_LOAD + number, np.uint32)

    def _report(
        self, step: Step, placed: Placed, use: str, taints: Taints, lanes: Array | None = None
    ) -> bool:
        if not any(taints):
            return False
        undefined = any_lane(taints) if lanes is None else any_lane(taints) & (lanes != 0)
        undefined = spread(undefined, len(step.waves), undefined.shape[1])
        undefined = undefined & (step.waves <= self._batch.first_stopped)[:, None]
        if not undefined.any():
            return False
        index, lane = divmod(int(undefined.argmax()), undefined.shape[1])
        origin = spread(origin_among(taints), len(step.waves), self._dispatch.wave_size).item(index, lane)
        source, what = self._explain(origin, placed)
        self._log.add(
            "uninitialized",
            [placed, source] if source and source is not placed else [placed],
            f"{placed.resolved.spec.mnemonic}: an undefined value {use}; it comes from {what}",
            step.waves.item(index),
            lane=lane if undefined.shape[1] > 1 else None,
            count=int(undefined.any(1).sum()),
        )
        return True

    def _explain(self, origin: int, user: Placed) -> tuple[Placed | None, str]:
        instructions = self._dispatch.program.image.instructions
        if origin >= _FIRST_LOAD:
            address, space = list(self._load_origins)[origin - _FIRST_LOAD]
            load = instructions[address]
            return load, f"{mention(load)}, which read {space.value} that held no defined value"
        readers = self._readers.get(2 * origin, [])
        count = bisect_right(readers, user.address)
        reader = instructions[readers[count - 1]] if count else None
        return reader, f"{name_of(origin)}, which was never written" + " in that lane" * (origin >= V0)

    @cached_property
    def _readers(self) -> dict[effects.Half, list[int]]:
        """The addresses of the instructions that read each half of a register, ascending."""
        readers = defaultdict(list)
        for address, placed in sorted(self._dispatch.program.image.instructions.items()):
            for half in effects.reads(placed.resolved, self._dispatch.wave_size):
                readers[half].append(address)
        return readers

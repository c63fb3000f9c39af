"""Merges 32-bit loads from one address register, where no store, barrier or branch lies between them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from stofu.passes.gpu.memory import load_code
from stofu.passes.gpu.program import Code, Load, Scope, Step, Value

_WIDEST_GLOBAL = 4
_LAST_PAIRED_OFFSET = 255 * 4


def widen_loads(root: Scope) -> None:
    for scope in [root, *(scope for step in root.walk() for scope in step.scopes())]:
        runs = groupby(scope.steps, key=lambda step: isinstance(step, Value))
        scope.steps = [step for _, run in runs for step in _widened(list(run))]


def _widened(run: list[Step]) -> Iterator[Step]:
    by_address: defaultdict[object, list[Load]] = defaultdict(list)
    for step in run:
        if isinstance(step, Load) and step.place.size == 4:
            by_address[step.place.in_lds, step.place.address].append(step)
    for loads in by_address.values():
        loads.sort(key=lambda load: load.place.offset)
        for group, code in _pairs(loads) if loads[0].place.in_lds else _neighbours(loads):
            first = group[0]
            wide = Value(scope=first.scope, location=first.location, op="load", code=code, width=len(group))
            for position, load in enumerate(group):
                load.part_of, load.code = (wide, position), Code()
    issued = set()
    for step in run:
        if isinstance(step, Load) and step.part_of and step.part_of[0] not in issued:
            issued.add(step.part_of[0])
            yield step.part_of[0]
        yield step


def _pairs(loads: list[Load]) -> Iterator[tuple[list[Load], Code]]:
    """A wider LDS load would need its address aligned, but one that takes two offsets does not."""
    near = [load for load in loads if load.place.offset <= _LAST_PAIRED_OFFSET]
    for a, b in zip(near[::2], near[1::2], strict=False):
        offsets = f"offset0:{a.place.offset // 4} offset1:{b.place.offset // 4}"
        yield [a, b], Code("ds_load_2addr_b32 {d}, {0} " + offsets, a.place.address)


def _neighbours(loads: list[Load]) -> Iterator[tuple[list[Load], Code]]:
    groups = [[loads[0]]]
    for load in loads[1:]:
        if len(groups[-1]) < _WIDEST_GLOBAL and load.place.offset == groups[-1][-1].place.offset + 4:
            groups[-1].append(load)
        else:
            groups.append([load])
    for group in groups:
        if len(group) > 1:
            yield group, load_code(group[0].place._replace(size=4 * len(group)))

"""`stofu.launch`: runs a kernel on NumPy arrays."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from stofu.dialects.code import KernelOp, kernels_in
from stofu.errors import Finding, StofuError, suggestion
from stofu.sim.arguments import dispatch_packet, hidden_arguments, pack
from stofu.sim.dispatch import Dispatch, Triple
from stofu.sim.execute import execute
from stofu.sim.memory import Memory
from stofu.sim.program import program_of


@dataclass(frozen=True)
class Report:
    instructions: int
    """Wave-instructions run."""
    findings: tuple[Finding, ...] = ()
    """What `check=True` found."""


def launch(
    module: ModuleOp,
    name: str | None = None,
    *,
    grid: int | Sequence[int] = 1,
    block: int | Sequence[int],
    args: Sequence[object] = (),
    lds: int = 0,
    check: bool = False,
    engine: str = "auto",
    abi: str = "amdhsa",
    threads: int | None = None,
    max_steps: int | None = None,
) -> Report:
    """Runs a kernel. `grid` counts workgroups. Arrays are buffers, changed in place; scalars go by value."""
    if check:
        raise StofuError("check=True is not available yet")
    dispatch = prepare(module, name, grid=grid, block=block, args=args, lds=lds, abi=abi, max_steps=max_steps)
    return Report(execute(dispatch, engine=engine, threads=threads))


def prepare(
    module: ModuleOp,
    name: str | None = None,
    *,
    grid: int | Sequence[int] = 1,
    block: int | Sequence[int],
    args: Sequence[object] = (),
    lds: int = 0,
    abi: str = "amdhsa",
    max_steps: int | None = None,
) -> Dispatch:
    """Everything that a launch does before the kernel starts."""
    program, kernel = program_of(module), find_kernel(module, name)
    counts, group = _triple(grid, "grid"), _triple(block, "block")
    size = counts[0] * group[0], counts[1] * group[1], counts[2] * group[2]
    dimensions = max(np.size(grid), np.size(block))
    memory = Memory()
    memory.map_code(program.load())
    packet, segment = (
        np.zeros(64, np.uint8),
        pack(kernel, args, memory, hidden_arguments(size, group, dimensions, lds)),
    )
    dispatch = Dispatch(
        program=program,
        kernel=kernel,
        memory=memory,
        size=size,
        block=group,
        kernarg=memory.map(segment, "the kernel's arguments", writable=False).address,
        packet=memory.map(packet, "the dispatch packet", writable=False).address,
        dynamic_lds=lds,
        abi=abi,
        max_steps=max_steps,
    )
    contents = dispatch_packet(
        size, group, dimensions, dispatch.scratch_size, dispatch.lds_size, dispatch.kernarg
    )
    packet[:] = np.frombuffer(contents, np.uint8)
    return dispatch


def find_kernel(module: ModuleOp, name: str | None) -> KernelOp:
    kernels = {kernel.symbol: kernel for kernel in kernels_in(module)}
    if name is None and len(kernels) == 1:
        return next(iter(kernels.values()))
    if name is None:
        raise StofuError(
            f"name one of the kernels: {', '.join(kernels)}" if kernels else "the module has no kernel"
        )
    if name not in kernels:
        raise StofuError(f"no kernel is named '{name}'{suggestion(name, kernels)}")
    return kernels[name]


def _triple(value: int | Sequence[int], what: str) -> Triple:
    try:
        sizes = [operator.index(each) for each in np.atleast_1d(np.array(value, object))]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise StofuError(f"{what} must be one to three positive integers, not {value!r}")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z

"""The rules about a function as a whole: register-limit and not-checked."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from stofu.analysis.control_flow import ControlFlow
from stofu.analysis.lint.problems import Problem
from stofu.analysis.listing import Obstacle
from stofu.analysis.paths import Paths, Site
from stofu.dialects.code import KernelOp

_LIMITS = {"v": "next_free_vgpr", "s": "next_free_sgpr"}


def check_register_limits(paths: Paths) -> Iterator[Problem]:
    highest = cache(_highest_registers)
    for flow in paths.flows:
        descriptor = flow.code.descriptor if isinstance(flow.code, KernelOp) else None
        if descriptor is None:
            continue
        reached = paths.reached_from(flow)
        for bank, setting in _LIMITS.items():
            uses = [highest(each)[bank] for each in reached if bank in highest(each)]
            end, site = max(uses, key=lambda use: use[0], default=(0, None))
            if site and end > descriptor.get(setting, end):
                message = (
                    f"{bank}{end - 1} is used, but '{flow.code.symbol}' declares"
                    f" .amdhsa_{setting} {descriptor[setting]}; make that {end}"
                )
                yield Problem("register-limit", "error", message, site.op, group=(flow, bank))


def _highest_registers(flow: ControlFlow) -> dict[str, tuple[int, Site]]:
    """For each bank, one past the highest physical register, and its first use."""
    highest: dict[str, tuple[int, Site]] = {}
    for index, op in enumerate(flow.ops):
        for register in op.instruction.registers():
            if not register.virtual and register.end > highest.get(register.bank, (0,))[0]:
                highest[register.bank] = register.end, Site(flow, index)
    return highest


def check_coverage(paths: Paths) -> Iterator[Problem]:
    for flow in paths.flows:
        ends = _runs_into_next(flow) if flow is not paths.flows[-1] else []
        for op, reason in (*flow.obstacles, *ends):
            yield Problem("not-checked", "warning", f"{reason}, so lint cannot follow what happens next", op)
    for op, reason in paths.not_followed:
        message = f"{reason}; that code is assumed to wait as LLVM's calling convention asks"
        yield Problem("not-checked", "warning", message, op)


def _runs_into_next(flow: ControlFlow) -> list[Obstacle]:
    lasts = (block.span[-1] for block in flow.order if block.runs_off)
    reason = f"execution runs past the end of '{flow.code.symbol}'"
    return [Obstacle(flow.ops[last], reason) for last in lasts if "Call" not in flow.resolved[last].flags]

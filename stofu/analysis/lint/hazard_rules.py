"""The hazard rule: its severities and its words."""

from __future__ import annotations

from collections.abc import Iterator

from stofu.analysis.accesses import register_of
from stofu.analysis.hazards import Hazard, Kind, expert_mode_switch, find_hazards
from stofu.analysis.lint.problems import Problem, Severity, place_of
from stofu.analysis.paths import Paths
from stofu.isa.syntax import format_asm

_WORDING: dict[Kind, tuple[Severity, str]] = {
    Kind.WMMA: (
        "error",
        "{register} is the result of the WMMA at {source}, with no VALU instruction between",
    ),
    Kind.PERMLANE: (
        "warning",
        "this permlane follows the write of EXEC at {source}, with no VALU work between",
    ),
    Kind.SGPR: (
        "warning",
        "the write of {register} at {source} may not be seen, since a VALU read came before it",
    ),
    Kind.RELEASE_WITHOUT_NOP: ("warning", "the message that releases the VGPRs needs a no-op just before it"),
    Kind.RELEASED_VGPR: ("error", "{register} is used after the wave released its VGPRs at {source}"),
}
_EXPERT_MODE = "this may turn on expert scheduling mode, whose further hazards are not checked"


def check_hazards(paths: Paths) -> Iterator[Problem]:
    yield from map(_problem, find_hazards(paths, repairing=False))
    for flow in paths.flows:
        if (index := expert_mode_switch(flow)) is not None:
            yield Problem("hazard", "warning", _EXPERT_MODE, flow.ops[index])


def _problem(hazard: Hazard) -> Problem:
    site, source = hazard.site, hazard.source
    severity, wording = _WORDING[hazard.kind]
    register = None if hazard.unit is None else register_of(hazard.unit)
    message = wording.format(register=register, source=source and place_of(source, site))
    fix = format_asm(hazard.remedy) if hazard.remedy else ""
    if fix:
        message += f"; add '{fix}' before this instruction"
    # Shipping kernels have these warnings by the hundred, so each function gets one of a kind.
    group = (site.flow, hazard.kind) if severity == "warning" else None
    return Problem("hazard", severity, message, site.op, (source.op,) if source else (), fix, group)

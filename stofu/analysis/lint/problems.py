"""From what the rules report to findings: suppression comments, merged repeats and order."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from xdsl.ir import Operation

from stofu.analysis.control_flow import ControlFlow
from stofu.analysis.paths import Site
from stofu.dialects.code import CommentOp
from stofu.dialects.instructions import GfxOp
from stofu.dialects.locations import location_of
from stofu.dialects.sections import ContentOp
from stofu.errors import Finding, suggestion

Severity = Literal["error", "warning"]

RULES = {
    "missing-wait": "A register is used while a load into it may be in flight.",
    "barrier-wait": "An LDS store may be in flight at a barrier.",
    "strict-wait": "A wait stalls for more than the code after it needs.",
    "legacy-wait": "s_waitcnt waits for everything, whatever its operand.",
    "hazard": "Instructions stand closer together than the hardware allows.",
    "register-limit": "The code uses more registers than its descriptor declares.",
    "not-checked": "Lint cannot follow the code here.",
    "bad-suppression": "A stofu-lint comment is not understood.",
}
_MARKER = re.compile(r"stofu-lint\s*:\s*(.*)", re.IGNORECASE)
_REQUEST = re.compile(r"(ignore(?:-file)?)(?:\s*\[([^\]]*)\]|\s*$|\s+--)", re.IGNORECASE)


@dataclass(frozen=True)
class Problem:
    rule: str
    severity: Severity
    message: str
    op: Operation
    others: tuple[Operation, ...] = ()
    fix: str = ""
    group: Hashable = None
    """Problems of one rule and group become one finding. By default those at one source line do."""


def place_of(other: Site, here: Site) -> str:
    """How a message about one instruction names another."""
    there, home = location_of(other.op), location_of(here.op)
    if there is None or not there.line:
        return f"{other.flow.code.symbol}+{other.flow.offsets[other.position]:#x}"
    return f"line {there.line}" if home and home.file == there.file else f"{there.file}:{there.line}"


def to_findings(flows: Sequence[ControlFlow], problems: Iterable[Problem]) -> list[Finding]:
    suppressions = _Suppressions(flows)
    kept = [each for each in (*problems, *suppressions.problems) if not suppressions.covers(each)]
    if not kept:
        return []
    ops = (op for flow in flows for op in flow.code.body.ops)
    rank = {op: number for number, op in enumerate(ops)}
    offsets: dict[Operation, tuple[ControlFlow, int]] = {
        op: (flow, offset) for flow in flows for op, offset in zip(flow.ops, flow.offsets, strict=True)
    }
    groups: dict[Hashable, list[Problem]] = {}
    for problem in sorted(kept, key=lambda each: rank[each.op]):
        location = location_of(problem.op)
        group = problem.group or (location if location and location.line else problem.op, problem.fix)
        groups.setdefault((problem.rule, problem.severity, group), []).append(problem)
    return [_finding(group, offsets.get(group[0].op)) for group in groups.values()]


def _finding(group: list[Problem], position: tuple[ControlFlow, int] | None) -> Finding:
    first = group[0]
    locations = tuple(filter(None, map(location_of, (first.op, *first.others))))
    finding = Finding(first.rule, first.severity, first.message, locations, first.fix, count=len(group))
    if position and not (locations and locations[0].line):  # machine code has no lines
        return replace(finding, message=f"at {position[0].code.symbol}+{position[1]:#x}, {first.message}")
    return finding


class _Suppressions:
    """`stofu-lint: ignore[rule, rule]` covers its instruction, or the next. `ignore-file` covers them all."""

    def __init__(self, flows: Sequence[ControlFlow]):
        self.problems: list[Problem] = []
        self._rules: dict[Operation | None, set[str]] = {}
        """What is ignored at each instruction, and under None, everywhere."""
        for comment, holder, subject in _comments(flows):
            if marker := _MARKER.search(comment):
                self._read(marker[1], holder, subject)

    def covers(self, problem: Problem) -> bool:
        return any(problem.rule in self._rules.get(key, ()) for key in (problem.op, None))

    def _read(self, text: str, holder: Operation, subject: Operation) -> None:
        request = _REQUEST.match(text)
        if request is None:
            return self._complain(
                holder, "expected 'stofu-lint: ignore', 'ignore[RULE]' or 'ignore-file[RULE]'"
            )
        rules = set(RULES if request[2] is None else request[2].lower().replace(",", " ").split())
        for unknown in sorted(rules - RULES.keys()):
            self._complain(holder, f"there is no rule '{unknown}'{suggestion(unknown, RULES)}")
        self._rules.setdefault(subject if request[1].lower() == "ignore" else None, set()).update(rules)

    def _complain(self, op: Operation, message: str) -> None:
        self.problems.append(Problem("bad-suppression", "warning", message, op))


def _comments(flows: Sequence[ControlFlow]) -> Iterator[tuple[str, Operation, Operation]]:
    """Each comment's text, the op that holds it and the op that it speaks of."""
    for flow in flows:
        subject: Operation = flow.code
        for op in reversed(flow.code.body.ops):
            if isinstance(op, CommentOp):
                yield op.text, op, subject
                continue
            if isinstance(op, GfxOp | ContentOp):
                subject = op
            if isinstance(op, GfxOp) and op.attributes:
                yield op.comment, op, op

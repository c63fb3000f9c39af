"""How faithfully the simulator runs each instruction. docs/accuracy.md explains the terms."""

from typing import Literal, NamedTuple

from stofu.isa.spec import Spec
from stofu.isa.target import Target
from stofu.sim.translate.trace import accuracy


class Status(NamedTuple):
    kind: Literal["exact", "approximate", "unsupported"]
    bound: str = ""
    """How far an approximate result may be from the hardware's."""

    def __str__(self) -> str:
        return f"{self.kind} ({self.bound})" if self.bound else self.kind


def status(target: Target, spec: Spec) -> Status:
    bound = accuracy(target, spec)
    if bound is None:
        return Status("unsupported")
    return Status("approximate", bound) if bound else Status("exact")

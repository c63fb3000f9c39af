"""The module attribute that says which GPU the code is for."""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Data, Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from stofu.isa.target import Target, load_target

TARGET_KEY = "gfx.target"


@irdl_attr_definition
class TargetAttr(Data[Target]):
    """`#gfx.target<"gfx1201">`. In memory it holds the tables, so `--defs` needs no global state."""

    name = "gfx.target"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Target:
        with parser.in_angle_brackets():
            return load_target(parser.parse_str_literal())

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(self.data.name)


def recorded_target(op: Operation | None) -> Target | None:
    while op is not None:
        attribute = op.attributes.get(TARGET_KEY)
        if isinstance(attribute, TargetAttr):
            return attribute.data
        if isinstance(attribute, StringAttr):
            return load_target(attribute.data)
        op = op.parent_op()
    return None


def target_of(op: Operation) -> Target:
    """The target of the nearest op that names one, or else the default."""
    return recorded_target(op) or load_target()


def set_target(op: Operation, target: Target) -> None:
    op.attributes[TARGET_KEY] = TargetAttr(target)

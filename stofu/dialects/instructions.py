"""The ops that hold one instruction. Each name in the tables gets its own subclass."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import ClassVar, Self, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, StringAttr
from xdsl.ir import Attribute, Data, Operation, OpTraits
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from stofu.dialects.locations import from_attribute, location_in, location_of
from stofu.dialects.target import target_of
from stofu.errors import StofuError
from stofu.isa.instruction import Instruction
from stofu.isa.lowering import check_logical
from stofu.isa.resolved import Resolved
from stofu.isa.syntax import format_ir, parse_ir
from stofu.isa.target import Target

# An op's operands are the rest of its line, up to a comment, a brace or its location.
_OPERANDS = re.compile(r'(?:"(?:[^"\\\n]|\\.)*+"|(?!//|\bloc\()[^\n{}])*+')


@irdl_attr_definition
class InstructionAttr(Data[Instruction]):
    """`#gfx.instruction<"v_mov_b32 v0, v1">`, as the generic syntax shows it."""

    name = "gfx.instruction"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Instruction:
        with parser.in_angle_brackets():
            place = from_attribute(location_in(parser.lexer.input, parser.pos))
            name, rest = re.split(r"(?<![\w])|(?!\w)", parser.parse_str_literal() + " ", maxsplit=2)[1:]
            try:
                return parse_ir(name, rest)
            except StofuError as error:
                raise error.at(place) from None

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(self.data.name + format_ir(self.data))


class InstructionOp(Operation):
    """Base of both dialects' instructions. The instruction never changes: passes make new ops."""

    traits: ClassVar[OpTraits] = OpTraits(set())

    @classmethod
    def of(
        cls,
        instruction: Instruction,
        location: LocationAttr = UNKNOWN_LOC,
        attributes: Mapping[str, Attribute] | None = None,
    ) -> Self:
        """`GfxOp.of(...)` or `LogicalOp.of(...)`: an op of the instruction's own class."""
        # Operation.__init__ and Data.__init__ take three times as long, and set only defaults besides.
        holder = object.__new__(InstructionAttr)
        holder.__dict__["data"] = instruction
        op = object.__new__(op_class(cls, instruction.name))
        op.properties = {"instruction": holder}
        op.attributes = dict(attributes) if attributes else {}
        op.location = location
        return op

    @property
    def instruction(self) -> Instruction:
        holder = self.properties.get("instruction")
        if not isinstance(holder, InstructionAttr):
            raise StofuError(f"{self.name} needs an 'instruction' property", location_of(self))
        return holder.data

    @property
    def comment(self) -> str:
        comment = self.attributes.get("comment")
        return comment.data if isinstance(comment, StringAttr) else ""

    def with_instruction(self, instruction: Instruction) -> Self:
        """A detached op with this one's location and attributes."""
        return self.of(instruction, self.location, self.attributes)

    def check(self, target: Target, wave_size: int) -> None:
        raise NotImplementedError

    def verify_(self) -> None:
        target = target_of(self)
        self.check(target, getattr(self.parent_op(), "wave_size", target.arch.wavefront))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, name = parser.lexer.input, cls.name.partition(".")[2]
        start, end = _name_before(source.content, name, parser.pos)
        location = location_in(source, start)
        operands = _OPERANDS.match(source.content, end)
        assert operands  # it matches the empty string
        try:
            instruction = parse_ir(name, operands[0])
        except StofuError as error:
            raise error.at(from_attribute(location)) from None
        parser._resume_from(operands.end())  # xDSL has no public way to skip text
        return cls.of(instruction, location, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(format_ir(self.instruction))
        printer.print_op_attributes(self.attributes)


def _name_before(text: str, name: str, position: int) -> tuple[int, int]:
    """The span of the op's name. The lexer has run on to `position`, past any comments."""
    while True:
        found = text.rfind(name, 0, position)
        before = text[text.rfind("\n", 0, found) + 1 : found]
        if "//" not in before or "//" not in re.sub(r'"(?:[^"\\]|\\.)*"', "", before):
            prefix = len(before) - len(before.rstrip("abcdefghijklmnopqrstuvwxyz."))
            return found - prefix, found + len(name)
        position = found


class GfxOp(InstructionOp):
    """A hardware instruction."""

    name = "gfx.instruction"
    _checked: tuple[Target, int, Resolved] | None = None

    def resolve(self, target: Target, wave_size: int) -> Resolved:
        """What the tables say about this instruction. Raises a located error if they refuse it."""
        checked = self._checked
        if checked is None or checked[0] is not target or checked[1] != wave_size:
            try:
                checked = self._checked = target, wave_size, target.resolve(self.instruction, wave_size)
            except StofuError as error:
                raise error.at(location_of(self)) from None
        return checked[2]

    def check(self, target: Target, wave_size: int) -> None:
        self.resolve(target, wave_size)


class LogicalOp(InstructionOp):
    """An instruction named for what it does, on any target."""

    name = "logical.instruction"

    def check(self, target: Target, wave_size: int) -> None:
        try:
            check_logical(self.instruction, target, wave_size)
        except StofuError as error:
            raise error.at(location_of(self)) from None


_Op = TypeVar("_Op", bound=InstructionOp)


def op_class(base: type[_Op], name: str) -> type[_Op]:
    """The class of `gfx.<name>` or `logical.<name>`, whichever `base` belongs to."""
    return _subclass(issubclass(base, GfxOp), name)  # type: ignore[return-value]


@cache
def _subclass(gfx: bool, name: str) -> type[InstructionOp]:
    base = GfxOp if gfx else LogicalOp
    return type(name, (base,), {"name": f"{base.dialect_name()}.{name}"})

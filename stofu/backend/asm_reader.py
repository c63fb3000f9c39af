"""Reads an assembly file into a module."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from stofu.backend import descriptor
from stofu.backend.assembler.reader import Reader
from stofu.backend.listing import build_module
from stofu.backend.placement import Placement
from stofu.backend.program import Program
from stofu.backend.target_id import Folders
from stofu.dialects.attributes import from_python
from stofu.dialects.code import kernels_in
from stofu.dialects.instructions import GfxOp
from stofu.dialects.locations import error_at
from stofu.dialects.sections import DataOp, FillOp
from stofu.errors import StofuError, suggestion
from stofu.isa.expression import Name, names_in, parse_expression
from stofu.isa.operand_reader import FLAGS, register_named
from stofu.isa.operands import Symbolic
from stofu.isa.target import Target


def read_asm(
    text: str,
    name: str,
    *,
    target: Target | None = None,
    defs: Folders = (),
    include: Folders = (),
    defsym: Mapping[str, int] | None = None,
    wave_size: int | None = None,
) -> ModuleOp:
    """`target` is for a file that names none, and `wave_size` for code that no descriptor speaks for."""
    reader = Reader(target, defs, include)
    reader.read(text, name, defsym or {})
    _check_references(reader)
    waiting = _settle_descriptors(reader)
    module = build_module(reader.listing, reader.target, wave_size, name)
    if waiting:
        _settle_descriptors(reader, Placement(Program(module)))
        for kernel in kernels_in(module):
            kernel.attributes["descriptor"] = from_python(reader.listing.descriptors[kernel.symbol])
    return module


def _references(op: Operation) -> Iterator[Name]:
    if isinstance(op, GfxOp):
        texts = [each.text for each in op.instruction.plain_operands() if type(each) is Symbolic]
    elif isinstance(op, DataOp | FillOp):
        texts = [each for each in op.values[isinstance(op, DataOp) :] if isinstance(each, str)]
    else:
        return
    for text in texts:
        yield from names_in(parse_expression(text))


def _check_references(reader: Reader) -> None:
    """A name that is never defined must be declared, or carry a relocation that shows it to be external."""
    symbols, listing = reader.symbols, reader.listing
    known = (
        symbols.labels
        | symbols.values.keys()
        | listing.declared.keys()
        | {each[0] for each in listing.sections}
    )
    for header, ops in listing.sections.items():
        for op in ops:
            for name, specifier in _references(op):
                if name in symbols.changed:
                    raise error_at(op, f"'{name}' is used before it is set, and is set more than once")
                if name not in known and not specifier and "a" in header[1]:
                    raise error_at(op, _undefined(name, known))


def _undefined(name: str, known: set[str]) -> str:
    number, _, count = name.removeprefix(".L").partition(".")
    if number.isdigit() and count.isdigit():
        return f"'{number}f' refers to a label '{number}:' that does not follow"
    if register_named(name.lower()) or name.lower() in FLAGS:
        return f"'{name}' is not defined; write registers and modifiers in lower case"
    return f"'{name}' is not defined{suggestion(name, [*known, *FLAGS, 'vcc_lo', 'exec_lo'])}"


def _settle_descriptors(reader: Reader, placement: Placement | None = None) -> bool:
    """Evaluates the settings. Returns whether any waits for a placement, as a function's size does."""
    waiting = False
    for kernel, lines in reader.settings.items():
        values = reader.listing.descriptors[kernel] = {}
        for key, expression, location in lines:
            try:
                value = reader.symbols.settled(expression)
                value = placement.evaluate(value) if placement else value
                descriptor.check_setting(reader.target.arch, key, value if isinstance(value, int) else 0)
            except StofuError as error:
                raise error.at(location) from None
            if isinstance(value, int):
                values[key] = value
            else:
                waiting = True
    return waiting

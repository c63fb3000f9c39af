"""Immediates spelt as calls, such as `hwreg(...)`, `depctr_va_vcc(0)` and `swizzle(...)`, both ways."""

from __future__ import annotations

from stofu.errors import StofuError, suggestion
from stofu.isa.encoding import CallArgument, OperandType
from stofu.isa.operands import Fields

_SATURATING = "_sat"


def value_of_calls(fields: Fields, kind: OperandType) -> int:
    value, used = kind.default, set()
    for written, arguments in fields.calls:
        name = written.removesuffix(_SATURATING)
        parameters = kind.calls.get(name)
        if parameters is None or (name != written and not any("SAT" in each.options for each in parameters)):
            raise StofuError(f"has no part called '{written}'{suggestion(name, kind.calls)}")
        if name in used:
            raise StofuError(f"gives {name} twice")
        used.add(name)
        if parameters and "SET" in parameters[0].options:
            for argument in arguments:
                value |= parameters[0].bits.place(
                    _argument_value(name, parameters[0], argument, saturate=False)
                )
            continue
        required = sum(each.default is None for each in parameters)
        if len(arguments) not in (required, len(parameters)):
            counts = " or ".join(map(str, sorted({required, len(parameters)})))
            raise StofuError(f"must give {name} {counts} argument(s)")
        if any("AFTER_NUMBER" in each.options for each in parameters[: len(arguments)]) and isinstance(
            arguments[0], str
        ):
            raise StofuError(f"takes nothing after {arguments[0]}")
        defaults = [each.default or 0 for each in parameters[len(arguments) :]]
        for parameter in parameters:
            value &= ~parameter.bits.place(-1)
        for parameter, argument in zip(parameters, [*arguments, *defaults], strict=True):
            value |= parameter.bits.place(
                _argument_value(name, parameter, argument, saturate=name != written)
            )
    return value


def _argument_value(call: str, parameter: CallArgument, argument: int | str, *, saturate: bool) -> int:
    if isinstance(argument, str):
        if argument not in parameter.names:
            hint = suggestion(argument, map(str, parameter.names))
            raise StofuError(f"has the unknown name '{argument}'{hint}")
        return parameter.names[argument]
    if "NAMED" in parameter.options:
        raise StofuError(f"must give {call} a name, such as {next(iter(parameter.names), '')}")
    most = (1 << parameter.bits.width) - 1
    number = argument - parameter.bias
    if 0 <= number <= most:
        return number
    if saturate:
        return most
    raise StofuError(f"gives {call} {argument}, which is outside {parameter.bias} to {most + parameter.bias}")


def calls_of_value(value: int, kind: OperandType) -> Fields | None:
    """The spelling of a number as calls, if it has one."""
    calls = []
    for name, parameters in kind.calls.items():
        numbers = [each.bits.take(value) for each in parameters]
        if len(kind.calls) > 1 and numbers == [each.bits.take(kind.default) for each in parameters]:
            continue
        arguments = [_spelt(each, number) for each, number in zip(parameters, numbers, strict=True)]
        if any(
            "NAMED" in p.options and isinstance(a, int) for p, a in zip(parameters, arguments, strict=True)
        ):
            return None
        optional = [each.default for each in parameters if each.default is not None]
        if optional and arguments[-len(optional) :] == optional:
            del arguments[-len(optional) :]
        elif any("AFTER_NUMBER" in each.options for each in parameters):
            return None
        calls.append((name, tuple(arguments)))
    fields = Fields(tuple(calls), kind.separator)
    return fields if calls and value_of_calls(fields, kind) == value else None


def _spelt(parameter: CallArgument, number: int) -> int | str:
    return next((name for name, value in parameter.names.items() if value == number), number + parameter.bias)


def value_of_swizzle(fields: Fields) -> int:
    """`ds_swizzle`'s offset. Below 0x8000 it holds masks that are ANDed, ORed and XORed with the lane."""
    name, arguments = fields.calls[0]
    match arguments if name == "swizzle" else ():
        case ("QUAD_PERM", *lanes) if len(lanes) == 4:
            return 0x8000 | sum(_within(lane, 3) << 2 * n for n, lane in enumerate(lanes))
        case ("BITMASK_PERM", str(mask)):
            return _bitmask(mask.strip('"'))
        case ("BROADCAST", size, lane):
            group = _group(size, 2, 32)
            return 32 - group | _within(lane, group - 1) << 5
        case ("SWAP", size):
            return 31 | _group(size, 1, 16) << 10
        case ("REVERSE", size):
            return 31 | (_group(size, 2, 32) - 1) << 10
        case ("FFT", pattern):
            return 0xE000 | _within(pattern, 31)
        case ("ROTATE", direction, count):
            return 0xC000 | _within(direction, 1) << 10 | _within(count, 31) << 5
    raise StofuError(
        'expected swizzle(QUAD_PERM,a,b,c,d), (BITMASK_PERM,"01pip"), (BROADCAST,size,lane), '
        "(SWAP,size), (REVERSE,size), (FFT,pattern) or (ROTATE,direction,count)"
    )


def _within(value: int | str, most: int) -> int:
    if not isinstance(value, int) or not 0 <= value <= most:
        raise StofuError(f"swizzle needs a number from 0 to {most}, not {value}")
    return value


def _group(size: int | str, least: int, most: int) -> int:
    if not isinstance(size, int) or not least <= size <= most or size & (size - 1):
        raise StofuError(f"swizzle's group size must be a power of two from {least} to {most}, not {size}")
    return size


def _bitmask(mask: str) -> int:
    effects = {"0": 0, "1": 1 << 5, "p": 1, "i": 1 | 1 << 10}
    if len(mask) != 5 or set(mask) - set(effects):
        raise StofuError("swizzle's mask must be five characters, each 0, 1, p or i")
    return sum(effects[char] << bit for bit, char in enumerate(reversed(mask)))

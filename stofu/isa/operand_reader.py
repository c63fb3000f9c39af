"""Reads the operands and modifiers of one instruction, token by token."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from stofu.errors import StofuError, suggestion
from stofu.isa.expression import Symbols, Tokens, format_expression, no_symbols
from stofu.isa.instruction import ModifierValue
from stofu.isa.operands import Fields, Float, Int, Modified, Operand, Plain, Register, Special, Symbolic

Modifier = tuple[str, ModifierValue]

_APERTURES = "shared_base shared_limit private_base private_limit pops_exiting_wave_id"
_SOURCES = f"scc vccz execz lds_direct {_APERTURES}"
_PAIRS = "vcc exec flat_scratch xnack_mask"
SPECIALS = {name: Special(name) for name in ("m0", "null", "off")}
SPECIALS |= {name + end: Special(name + end) for name in _PAIRS.split() for end in ("", "_lo", "_hi")}
SPECIALS |= {start + name: Special(f"src_{name}") for name in _SOURCES.split() for start in ("", "src_")}
SPECIALS |= {name: Special(name) for name in ("src_flat_scratch_base_lo", "src_flat_scratch_base_hi")}

FLAGS = frozenset(
    {"clamp", "high", "row_mirror", "row_half_mirror", "offen", "idxen", "addr64", "tfe", "lds", "gds", "nv"}
    | {"glc", "slc", "dlc", "sc0", "sc1", "nt", "scale_offset", "matrix_a_reuse", "matrix_b_reuse"}
)
"""The modifiers that take no value. Any other bare word is a symbol."""

_BANKS = {"v": "v", "s": "s", "a": "a", "acc": "a", "ttmp": "ttmp", "vv": "v", "vs": "s", "va": "a"}
_VIRTUAL = ("vv", "vs", "va")
_REGISTER = re.compile(rf"({'|'.join(_BANKS)})([0-9]{{1,9}})(?:\.([lh]))?")
_FLOAT = re.compile(r"([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][+-]?[0-9]+)?|0[xX][\w.]+[pP][+-]?[0-9]+")
_CALL = re.compile(r"hwreg|sendmsg|swizzle|gpr_idx|(vm|exp|lgkm)cnt(_sat)?|depctr_\w+|instid[01]|instskip")
_ESCAPES = {b"n": b"\n", b"t": b"\t"}
_MAX_RANGE = 1024


def register_named(word: str) -> Register | Special | None:
    if match := _REGISTER.fullmatch(word):
        return Register(_BANKS[match[1]], int(match[2]), 1, match[1] in _VIRTUAL, match[3] or "")
    return SPECIALS.get(word)


class OperandReader(Tokens):
    """In IR text (`ir`), expressions that need addresses are quoted, and there are no other symbols."""

    def __init__(self, text: str, symbols: Symbols = no_symbols, *, ir: bool = False):
        super().__init__(text, self._refuse if ir else symbols)
        self.ir = ir

    @staticmethod
    def _refuse(word: str) -> None:
        known = [*SPECIALS, *FLAGS, *filter(register_named, [word.lower()])]
        hint = suggestion(word, known) or "; put a label in double quotes"
        raise StofuError(f"unknown operand '{word}'{hint}")

    def arguments(self, *, takes_labels: bool) -> tuple[tuple[Operand, ...], tuple[Modifier, ...]]:
        """Reads up to the end of the line or `::`. Commas are optional, as they are for LLVM."""
        operands: list[Operand] = []
        modifiers: list[Modifier] = []
        while self.next and self.next != "::":
            if self.second == ":" and self.at_name():
                modifiers.append(self._modifier())
            elif self.next in FLAGS and (modifiers or self._is_flag(takes_labels)):
                modifiers.append((self.take(), None))
            elif modifiers:
                raise StofuError(f"expected a modifier, found '{self.next}'{suggestion(self.next, FLAGS)}")
            else:
                operands.append(self._operand())
            self.accept(",")
        return tuple(operands), tuple(modifiers)

    def _is_flag(self, takes_labels: bool) -> bool:
        """A symbol may have a flag's name. It is meant where an operand is due."""
        after_comma = self.tokens[self.index - 1] == ","
        if self.ir or not (after_comma or self.index == 0):
            return True
        return not takes_labels and self.symbols(self.next) is None

    def _modifier(self) -> Modifier:
        name = self.take()
        self.expect(":")
        if self._at_call():
            return name, Fields((self._call_with_words(),))
        if not self.accept("["):
            return name, self._word_or_constant()
        values = [self._word_or_constant()]
        while self.accept(","):
            values.append(self._word_or_constant())
        self.expect("]")
        return name, tuple(values)

    def _word_or_constant(self) -> int | str:
        if self.at_string():
            return self.take()
        if self.at_name() and self.second != "(" and (self.ir or self.symbols(self.next) is None):
            return self.take()
        return self.constant()

    def _operand(self) -> Operand:
        if self.next == "-" and self._sign_is_a_modifier():
            self.take()
            return replace(self._modified(self._absolute()), neg=True)
        if self._opens("neg"):
            return self._close(replace(self._modified(self._absolute()), neg=True))
        return self._absolute()

    def _sign_is_a_modifier(self) -> bool:
        word, after = self.second, self.tokens[self.index + 2]
        opens = (word in ("abs", "lit") and after == "(") or (word in _BANKS and after == "[")
        return opens or word in ("|", "[") or register_named(word) is not None

    def _absolute(self) -> Operand:
        if self.accept("|"):
            operand = Modified(self._plain(in_bars=True), abs=True)
            self.expect("|")
            return operand
        if self._opens("abs"):
            return self._close(Modified(self._plain(), abs=True))
        if self._opens("sext"):
            return self._close(Modified(self._plain(), sext=True))
        return self._plain()

    @staticmethod
    def _modified(operand: Operand) -> Modified:
        return operand if isinstance(operand, Modified) else Modified(operand)

    def _opens(self, function: str) -> bool:
        found = self.next == function and self.second == "("
        self.index += 2 * found
        return found

    def _close(self, operand: Operand) -> Operand:
        self.expect(")")
        return operand

    def _plain(self, *, in_bars: bool = False) -> Plain:
        if self.next == "[":
            return self._register_list()
        if register := self._register():
            return register
        if self._at_call():
            return self._fields()
        for function in ("lit", "lit64"):
            if self._opens(function):
                return self._literal(function)
        return self._value(in_bars=in_bars)

    def _literal(self, function: str) -> Plain:
        value = self._value()
        self.expect(")")
        if isinstance(value, Symbolic):
            return value  # it takes a literal anyway
        return Fields(((function, (value.value if isinstance(value, Int) else str(value),)),))

    def _value(self, *, in_bars: bool = False) -> Int | Float | Symbolic:
        if self.ir and self.at_string():
            return Symbolic(self._text())
        negative = self.next == "-"
        if _FLOAT.fullmatch(self.second if negative else self.next):
            self.index += negative
            return self._float(-1.0 if negative else 1.0)
        start = self.index
        value = self.primary() if in_bars else self.expression()
        if not isinstance(value, int):
            return Symbolic(format_expression(value))
        return Int(value, hex=any(token[:2] in ("0x", "0X") for token in self.tokens[start : self.index]))

    def _text(self) -> str:
        """A string of IR text, whose escapes are MLIR's."""

        def escape(match: re.Match[bytes]) -> bytes:
            return bytes.fromhex(match[1].decode()) if match[1] else _ESCAPES.get(match[2], match[2])

        return re.sub(rb"\\(?:([0-9a-fA-F]{2})|(.))", escape, self.take()[1:-1].encode()).decode(
            errors="replace"
        )

    def _float(self, sign: float) -> Float:
        token = self.take()
        try:
            value = float.fromhex(token) if token[:2] in ("0x", "0X") else float(token)
        except (ValueError, OverflowError):
            value = math.inf
        if math.isinf(value):
            raise StofuError(f"{token[:40]} is not a finite number")
        return Float.of(sign * value)

    def _register(self) -> Register | Special | None:
        if self.next in _BANKS and self.second == "[":
            register: Register | Special | None = self._register_range()
        elif register := register_named(self.next):
            self.take()
        if self.ir and isinstance(register, Register) and self.accept("<"):
            if not self.at_string():
                raise self.expected("the register's symbolic name in double quotes")
            register = replace(register, symbolic=self._text())
            self.expect(">")
        return register

    def _register_range(self) -> Register:
        bank = self.take()
        self.expect("[")
        start = self.index
        first = self.constant()
        last = self.constant() if self.accept(":") else first
        inside = self.tokens[start : self.index]
        self.expect("]")
        if not 0 <= first <= last < first + _MAX_RANGE:
            raise StofuError(f"{bank}[{first}:{last}] is not a range of registers")
        half = self.take()[1] if self.next in (".l", ".h") else ""
        named = any(token[0].isalpha() or token[0] in "_.$" for token in inside)
        symbolic = "".join(inside) if named else ""
        return Register(_BANKS[bank], first, last - first + 1, bank in _VIRTUAL, half, symbolic)

    def _register_list(self) -> Register | Special:
        self.expect("[")
        members = [self._register()]
        while self.accept(","):
            members.append(self._register())
        self.expect("]")
        first = members[0]
        if isinstance(first, Register):
            whole = Register(first.bank, first.index, len(members), first.virtual)
            if members == [whole.part(n) for n in range(whole.count)]:
                return whole
        elif first and len(members) == 1:
            return first
        for name in _PAIRS.split():
            if members == [SPECIALS[f"{name}_lo"], SPECIALS[f"{name}_hi"]]:
                return SPECIALS[name]
        raise StofuError("a list must hold consecutive single registers of one kind")

    def _at_call(self) -> bool:
        return self.second == "(" and bool(_CALL.fullmatch(self.next))

    def _fields(self) -> Fields:
        calls, separator = [self._call_with_words()], " "
        while True:
            if self.next in ("|", "&", ",") and _CALL.fullmatch(self.second):
                separator = " | " if self.take() == "|" else " "
            if not self._at_call():
                return Fields(tuple(calls), separator)
            calls.append(self._call_with_words())

    def _call_with_words(self) -> tuple[str, tuple[int | str, ...]]:
        name = self.take()
        self.expect("(")
        values = [] if self.next == ")" else [self._word_or_constant()]
        while self.accept(","):
            values.append(self._word_or_constant())
        self.expect(")")
        return name, tuple(values)

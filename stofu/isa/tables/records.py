"""Typed access to parsed nodes. A value of the wrong shape is an error at the place where it stands."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, TypeVar

from stofu.errors import Location, StofuError, TableWarning, suggestion
from stofu.isa.tables.grammar import Item, Node, Source, Value

_T = TypeVar("_T")


class Entry(NamedTuple):
    """A value and its place."""

    value: Value
    source: Source
    token: int

    def error(self, message: str) -> StofuError:
        return self.source.error(message, self.token)

    def warn(self, message: str) -> None:
        warnings.warn(f"{self.source.locate(self.token)}: warning: {message}", TableWarning, stacklevel=2)

    def integer(self, least: int = 0, most: int = (1 << 32) - 1) -> int:
        if not isinstance(self.value, int) or not least <= self.value <= most:
            raise self.error(f"expected a number from {least} to {most}")
        return self.value

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error("expected a name or a string")
        return self.value

    def boolean(self) -> bool:
        if self.value not in ("true", "false", 0, 1):
            raise self.error("expected true or false")
        return self.value in ("true", 1)

    def record(self) -> Record:
        if not isinstance(self.value, Node):
            raise self.error("expected a list in braces")
        return Record.of(self.value)

    def entries(self) -> list[Entry]:
        """The items of a list. A lone value counts as a list of one."""
        if not isinstance(self.value, Node) or self.value.name:
            return [self]
        record = Record.of(self.value)
        if record.keys:
            raise next(iter(record.keys.values())).error("this list takes no keys")
        return record.arguments

    def texts(self) -> tuple[str, ...]:
        return tuple(each.text() for each in self.entries())

    def pair(self, least: int = 0) -> tuple[int, int]:
        entries = self.entries()
        if len(entries) != 2:
            raise self.error("expected two numbers, as in {1, 4}")
        return entries[0].integer(least), entries[1].integer(least)

    def choice(self, known: Collection[str], what: str) -> str:
        name = self.text()
        if name not in known:
            raise self.error(f"unknown {what} '{name}'{suggestion(name, known)}")
        return name

    def pick(self, table: Mapping[str, _T], what: str) -> _T:
        return table[self.choice(table, what)]

    def plain(self) -> object:
        """As ints, strings and tuples. A key becomes a pair, and a call starts with its name."""
        if not isinstance(self.value, Node):
            return {"true": True, "false": False}.get(str(self.value), self.value)
        items = [(key, Entry(value, self.source, token).plain()) for key, value, token in self.value.items]
        values = tuple((key, value) if key else value for key, value in items)
        return (self.value.name, *values) if self.value.name else values


class Record:
    """A node's items, sorted into positional arguments and keys."""

    __slots__ = ("arguments", "keys", "kind", "source", "token")

    def __init__(self, kind: str, items: Iterable[Item], source: Source, token: int):
        self.kind = kind
        self.source = source
        self.token = token
        self.arguments: list[Entry] = []
        self.keys: dict[str, Entry] = {}
        for key, value, place in items:
            if not key:
                self.arguments.append(Entry(value, source, place))
            elif key in self.keys:
                raise source.error(f".{key} is given twice", place)
            else:
                self.keys[key] = Entry(value, source, place)

    @classmethod
    def of(cls, node: Node) -> Record:
        return cls(node.name, node.items, node.source, node.token)

    @property
    def place(self) -> Entry:
        return Entry(self.kind, self.source, self.token)

    @property
    def location(self) -> Location:
        return self.source.locate(self.token)

    @property
    def name(self) -> str:
        return self.argument(0, "a name").text()

    def argument(self, index: int, what: str) -> Entry:
        if index >= len(self.arguments):
            raise self.place.error(f"{self.kind or 'this list'} needs {what}")
        return self.arguments[index]

    def integer(self, key: str, default: int, least: int = 0) -> int:
        return self.keys[key].integer(least) if key in self.keys else default

    def text(self, key: str, default: str = "") -> str:
        return self.keys[key].text() if key in self.keys else default

    def boolean(self, key: str) -> bool:
        return key in self.keys and self.keys[key].boolean()

    def entries(self, key: str) -> list[Entry]:
        return self.keys[key].entries() if key in self.keys else []

    def warn_of_unknown_keys(self, known: Collection[str]) -> None:
        for key, entry in self.keys.items():
            if key not in known:
                entry.warn(f"unknown key '{key}' is kept and has no effect{suggestion(key, known)}")

"""Lets xDSL's drivers recognise stofu's errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.utils.exceptions import DiagnosticException

from stofu.errors import StofuError, Trap


class DiagnosticError(StofuError, DiagnosticException):
    """What `xdsl-opt --verify-diagnostics` catches. As a VerifyException it would print the whole module."""


class DiagnosticTrap(Trap, DiagnosticError):
    pass


@contextmanager
def as_diagnostics() -> Iterator[None]:
    """Wraps code that xDSL calls: a verifier, a pass, a front end or a target."""
    try:
        yield
    except StofuError as error:
        if isinstance(error, Trap):
            raise DiagnosticTrap(error.finding) from None
        raise DiagnosticError(error.message, error.location, error.source_line) from None

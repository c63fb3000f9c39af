"""`--verify-diagnostics`: MLIR's `// expected-error @+1 {{text}}` comments."""

import re

from stofu.errors import Location, StofuError

_EXPECTED = re.compile(r"expected-error\s*(?:@([-+]\d+|above|below))?\s*\{\{(.*)\}\}")
_RELATIVE = {"above": "-1", "below": "+1", None: "0"}


def check(text: str, name: str, error: StofuError | None) -> None:
    """Raises unless `error` is what the text expects. Text that expects nothing accepts anything."""
    for number, line in enumerate(text.split("\n"), 1):
        if not (expected := _EXPECTED.search(line)):
            continue
        wanted = number + int(_RELATIVE.get(expected[1], expected[1]))
        lines = [place.line for place in error.location.chain()] if error and error.location else []
        if not (error and wanted in lines and expected[2] in error.message):
            found = f"found {error.location}: {error.message}" if error else "there was none"
            message = f"expected an error on line {wanted} with '{expected[2]}', but {found}"
            raise StofuError(message, Location(name, number, expected.start() + 1), line)

"""Families of mnemonics, written with a shell's braces."""

import re

_CHOICES = re.compile(r"\{([^{}]*)\}")


def names(*patterns: str) -> list[str]:
    """`v_add_f{16,32}` stands for `v_add_f16` and `v_add_f32`."""
    expanded = []
    for pattern in patterns:
        if group := _CHOICES.search(pattern):
            before, after = pattern[: group.start()], pattern[group.end() :]
            expanded += names(*(before + choice + after for choice in group[1].split(",")))
        else:
            expanded.append(pattern)
    return expanded

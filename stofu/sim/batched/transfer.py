"""Moves data between lanes and one array of bytes, at offsets that have been checked."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stofu.sim.batched.plan import routine_function
from stofu.sim.ir.block import Access
from stofu.sim.ir.types import Array

_ASSOCIATIVE = frozenset({"add", "and", "or", "xor", "min", "max"})


def _elements(data: Array, offsets: Array, width: int) -> tuple[Array, Array, int]:
    """The bytes as elements of this width, each offset's index among them, and the step to the next."""
    if not np.bitwise_or.reduce(offsets) & width - 1:
        elements = data[: data.size - data.size % width].view(f"u{width}")
        if elements.flags.aligned:
            return elements, (offsets >> width.bit_length() - 1).astype(np.intp, copy=False), 1
    overlapping: Array = np.ndarray((data.size - width + 1,), f"u{width}", data, 0, (1,))
    return overlapping, offsets.astype(np.intp, copy=False), width


def transfer(access: Access, size: int, data: Array, offsets: Array, values: Sequence[Array]) -> list[Array]:
    """What was loaded, or an atomic's old values."""
    elements, indices, step = _elements(data, offsets, size if access.combine else min(size, 4))
    if access.kind == "atomic":
        return [_atomic(access, elements, indices, values)]
    if access.kind == "store":
        for word, value in enumerate(values):
            elements[word * step :][indices] = value.astype(elements.dtype, copy=False)
        return []
    if step > 1:  # `take` would first copy the whole buffer
        words = [elements[word * step :][indices] for word in range(-(-size // 4))]
    else:
        words = [elements[word:].take(indices, mode="wrap") for word in range(-(-size // 4))]
    return [word.astype(np.uint32, copy=False) for word in words]


def _atomic(access: Access, elements: Array, indices: Array, values: Sequence[Array]) -> Array:
    """Lanes that share an address take effect in order."""
    assert access.combine
    function = routine_function(access.combine, 1)
    order = np.argsort(indices, kind="stable")
    indices, values = indices[order], [value[order] for value in values]
    starts = np.flatnonzero(np.diff(indices, prepend=-1))
    lengths = np.diff(starts, append=len(indices))
    old = np.empty(len(indices), elements.dtype)

    def combine(*args: Array) -> Array:
        return function(*(arg[None] for arg in args))[0].ravel()

    if _is_associative(access):
        # A scan takes log n passes over the n lanes at an address.
        rank = np.arange(len(indices)) - starts.repeat(lengths)
        new = values[0]
        new[starts] = combine(elements[indices[starts]], new[starts])
        for distance in (1 << power for power in range(int(rank.max()).bit_length())):
            new[distance:] = np.where(
                rank[distance:] >= distance, combine(new[:-distance], new[distance:]), new[distance:]
            )
        old[1:] = new[:-1]
        old[starts] = elements[indices[starts]]
        elements[indices[starts]] = new[starts + lengths - 1]
    else:
        for earlier in range(lengths.max()):
            turn = starts[lengths > earlier] + earlier
            old[turn] = elements[indices[turn]]
            elements[indices[turn]] = combine(old[turn], *(value[turn] for value in values))
    result = np.empty_like(old)
    result[order] = old
    return result


def _is_associative(access: Access) -> bool:
    assert access.combine
    parameters, result = access.combine.parameters, access.combine.results[0]
    result = result.args[0] if result.op == "view" else result
    operands = {arg.args[0] if arg.op == "view" else arg for arg in result.args}
    return result.op in _ASSOCIATIVE and not result.type.is_float and operands == set(parameters)

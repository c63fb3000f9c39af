"""Packs a launch's arguments into the kernel's argument segment."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from stofu.dialects.code import KernelOp
from stofu.dialects.signature import KernelArgument
from stofu.errors import StofuError
from stofu.sim.dispatch import Triple
from stofu.sim.ir.types import Array
from stofu.sim.memory import PRIVATE_APERTURE, SHARED_APERTURE, Memory


def pack(kernel: KernelOp, args: Sequence[object], memory: Memory, hidden: dict[str, int]) -> Array:
    """The segment's bytes. Arrays are mapped into `memory`."""
    values = [_encode(arg, f"argument {index}", memory) for index, arg in enumerate(args)]
    declared = kernel.arguments
    layout = _natural_layout(values) if declared is None else declared
    explicit = [argument for argument in layout if not argument.hidden]
    if len(explicit) != len(values):
        raise StofuError(f"{kernel.symbol} takes {len(explicit)} arguments, not {len(values)}")
    # Compilers widen argument loads, up to the segment's alignment.
    segment = bytearray(-(-max((each.offset + each.size for each in layout), default=1) // 16) * 16)
    for index, (argument, value) in enumerate(zip(explicit, values, strict=True)):
        if len(value) != argument.size:
            raise StofuError(
                f"argument {index} of {kernel.symbol} has {argument.size} bytes, not {len(value)}"
            )
        segment[argument.offset : argument.offset + argument.size] = value
    for argument in layout:
        if argument.hidden:
            value = hidden.get(argument.kind, 0).to_bytes(argument.size, "little")
            segment[argument.offset : argument.offset + argument.size] = value
    return np.frombuffer(segment, np.uint8)


def _encode(arg: object, name: str, memory: Memory) -> bytes:
    if isinstance(arg, np.ndarray):
        return memory.map(arg, name).address.to_bytes(8, "little")
    if isinstance(arg, np.generic):
        return arg.tobytes()
    raise StofuError(
        f"{name} must be a NumPy array or a NumPy scalar such as np.int32(1), not {type(arg).__name__}"
    )


def _natural_layout(values: Sequence[bytes]) -> list[KernelArgument]:
    layout, end = [], 0
    for value in values:
        alignment = min(len(value) & -len(value), 8) or 1
        layout.append(KernelArgument("", "by_value", -(-end // alignment) * alignment, len(value)))
        end = layout[-1].offset + len(value)
    return layout


def hidden_arguments(size: Triple, block: Triple, dimensions: int, dynamic_lds: int) -> dict[str, int]:
    """By `.value_kind`. The others are 0."""
    hidden = {
        "hidden_grid_dims": dimensions,
        "hidden_dynamic_lds_size": dynamic_lds,
        "hidden_shared_base": SHARED_APERTURE >> 32,
        "hidden_private_base": PRIVATE_APERTURE >> 32,
    }
    for axis, items, group in zip("xyz", size, block, strict=True):
        hidden[f"hidden_group_size_{axis}"] = group
        hidden[f"hidden_block_count_{axis}"], hidden[f"hidden_remainder_{axis}"] = divmod(items, group)
    return hidden


def dispatch_packet(
    size: Triple, block: Triple, dimensions: int, scratch: int, lds: int, kernarg: int
) -> bytes:
    """The 64-byte AQL packet that a runtime would have written."""
    kernel_dispatch = 2
    return struct.pack("<5H2x5I8xQ16x", kernel_dispatch, dimensions, *block, *size, scratch, lds, kernarg)

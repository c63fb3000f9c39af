"""Runs a few builder instructions on each row of some arrays."""

import numpy as np

import stofu
from stofu.builder import Kernel


def run(body, inputs, output, **options):
    """Calls `body(k, result, *operands)`. Arrays are `[lanes]` or `[lanes, n]`, and 32 divides lanes."""
    arrays = [np.ascontiguousarray(array) for array in inputs] + [np.zeros_like(output, order="C")]
    k = Kernel("each", {f"p{n}": "ptr" for n in range(len(arrays))}, block=32, **options)
    index = k.vgpr()
    k.VLShiftLeftAddU32(index, k.block_id(), 5, k.thread_id())
    *operands, result = [k.vgpr(array[0].nbytes // 4) for array in arrays]

    def dwords(position, registers):
        address = k.vgpr()
        k.VMulU32U24(address, 4 * registers.count, index)
        return [(each, address, k.argument(f"p{position}"), 4 * n) for n, each in enumerate(registers)]

    for position, registers in enumerate(operands):
        for register, address, base, offset in dwords(position, registers):
            k.GlobalLoadB32(register, address, base, offset=offset)
    k.SWaitLoadcnt(0)
    body(k, result, *operands)
    for register, address, base, offset in dwords(len(operands), result):
        k.GlobalStoreB32(address, register, base, offset=offset)
    k.SEndpgm()
    stofu.run_passes(k.module, "lower-logical,remap")
    stofu.launch(k.module, grid=(len(output) // 32,), block=(32,), args=arrays)
    return arrays[-1]

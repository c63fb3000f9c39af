"""c = silu(a @ bt.T) with WMMA and LDS tiles. stofu chooses every register and places every wait.

Four waves make a 32x32 tile of c, 16 steps of k at a time. The matrices are n by n, and 32 divides n.
"""

import numpy as np

import stofu
from stofu.builder import Kernel

TILE, STEP = 32, 16
TILE_BYTES = TILE * STEP * 2

k = Kernel("gemm", {"a": "ptr", "bt": "ptr", "c": "ptr", "n": "i32"}, block=128, lds=2 * TILE_BYTES)
n, thread = k.argument("n"), k.thread_id()


def compute(name, *sources):
    """An instruction into a fresh VGPR."""
    result = k.vgpr()
    k.emit(name, result, *sources)
    return result


def bits(first, count):
    return compute("VBfeU32", thread, first, count)


def scaled(index, by, plus):
    return compute("VMadU32U24", index, by, plus)


def copy_source(block):
    """Each work-item copies four values of a tile row. This is their byte offset in the matrix."""
    row = scaled(block, TILE, bits(2, 5))
    return compute("VLShiftLeftB32", 1, scaled(row, n, scaled(bits(0, 2), 4, 0)))


lane, side, wave_x, wave_y = bits(0, 4), bits(4, 1), bits(5, 1), bits(6, 1)
sources = [copy_source(k.block_id(1)), copy_source(k.block_id(0))]
copy_target = scaled(thread, 8, 0)
fragments = [scaled(scaled(wave, 16, lane), 2 * STEP, scaled(side, 16, 0)) for wave in (wave_y, wave_x)]

total = k.vgpr(8)
for register in total:
    k.VMovB32(register, 0)

with k.loop(0, n, STEP):
    for tile, (matrix, source) in enumerate(zip(["a", "bt"], sources, strict=True)):
        values = k.vgpr(2)
        k.GlobalLoadB64(values, source, k.argument(matrix))
        k.DSStoreB64(copy_target, values, offset=tile * TILE_BYTES)
        k.VAddU32(source, 2 * STEP, source)
    k.SBarrier()
    left, right = k.vgpr(4), k.vgpr(4)
    k.DSLoadB128(left, fragments[0])
    k.DSLoadB128(right, fragments[1], offset=TILE_BYTES)
    k.VWmmaF3216x16x16F16(total, left, right, total)
    k.SBarrier()

# A lane holds eight rows of one column.
first_row = scaled(k.block_id(1), TILE, scaled(wave_y, 16, scaled(side, 8, 0)))
column = scaled(k.block_id(0), TILE, scaled(wave_x, 16, lane))
address = compute("VLShiftLeftB32", 2, scaled(first_row, n, column))
for register in total:
    activated = k.vgpr()
    k.instantiate("silu", x=register, y=activated)
    k.GlobalStoreB32(address, activated, k.argument("c"))
    address = compute("VLShiftLeftAddU32", n, 2, address)

module = k.compile()
print(stofu.to_asm(module))

size = 96
a, bt = np.random.default_rng(0).standard_normal((2, size, size)).astype(np.float16)
c = np.zeros((size, size), np.float32)
grid = (size // TILE, size // TILE)
report = stofu.launch(module, grid=grid, block=(128,), args=[a, bt, c, np.int32(size)], check=True)

product = a.astype(np.float64) @ bt.astype(np.float64).T
np.testing.assert_allclose(c, product / (1 + np.exp(-product)), rtol=1e-4, atol=1e-4)
assert not report.findings and not stofu.lint(module)

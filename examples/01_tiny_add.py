"""Load a kernel, lower it, print its assembly and run it."""

from pathlib import Path

import numpy as np

import stofu

module = stofu.load(Path(__file__).with_name("tiny_add.mlir"))
stofu.run_passes(module, "lower-logical,remap")
print(stofu.to_asm(module))

a = np.arange(256, dtype=np.int32)
b = np.zeros_like(a)
report = stofu.launch(module, grid=(4,), block=(64,), args=[a, b])

np.testing.assert_array_equal(b, a + 1)
print(f"b = {b[:4]} ..., after {report.instructions} wave-instructions")

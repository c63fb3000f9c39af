"""Small files that use much of each language. Both kernels store 3 * i + 7."""

from pathlib import Path

import numpy as np

import stofu

FOLDER = Path(__file__).with_name("files")
ASSEMBLY, IR, TABLES = ((FOLDER / name).read_text() for name in ("kernel.s", "kernel.mlir", "tables.def"))
RESULT = [3 * i + 7 for i in range(32)]


def lowered(module):
    stofu.run_passes(module, "lower-logical,remap")
    return module


def result(module, **options):
    out = np.zeros(32, np.int32)
    stofu.launch(module, grid=1, block=32, args=[out], **{"engine": "numpy", **options})
    return out.tolist()

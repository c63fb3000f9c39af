"""Write abs(x) once, in virtual registers, and use it three times at chosen offsets."""

import numpy as np

import stofu
from stofu.builder import Kernel, Template, s, v, vv

absolute = Template("abs")
absolute.VSubI32(vv[2], 0, vv[0], comment="negate")
absolute.VMaxI32(vv[1], vv[0], vv[2], comment="abs")

k = Kernel("abs_rows", {"rows": "ptr"}, block=32)
k.SLoadB64(s[2:3], s[0:1], 0)
k.VLShiftLeftB32(v[1], 2, v[0])
k.SWaitKmcnt(0)
for row, base in enumerate([10, 20, 30]):
    k.GlobalLoadB32(v[base], v[1], s[2:3], offset=128 * row)
    k.SWaitLoadcnt(0)
    k.append(absolute.clone_and_remap(base))
    k.GlobalStoreB32(v[1], v[base + 1], s[2:3], offset=128 * row)
k.SEndpgm()
print(k.to_asm())

rows = np.arange(-48, 48, dtype=np.int32).reshape(3, 32)
expected = np.abs(rows)
stofu.run_passes(k.module, "lower-logical")
stofu.launch(k.module, grid=(1,), block=(32,), args=[rows])
np.testing.assert_array_equal(rows, expected)

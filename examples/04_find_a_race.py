"""Reverse an array through LDS. Without a barrier this can pass any number of tests, and still be wrong."""

import numpy as np

import stofu
from stofu.builder import Kernel


def reverse(barrier):
    k = Kernel("reverse", {"data": "ptr"}, block=64, lds=256)
    mine, opposite, value = k.vgpr(), k.vgpr(), k.vgpr()
    k.VLShiftLeftB32(mine, 2, k.thread_id())
    k.VSubU32(opposite, 252, mine)
    k.GlobalLoadB32(value, mine, k.argument("data"))
    k.DSStoreB32(mine, value)
    if barrier:
        k.SBarrier()
    k.DSLoadB32(value, opposite)
    k.GlobalStoreB32(mine, value, k.argument("data"))
    return k.compile()


def run(module):
    data = np.arange(64, dtype=np.int32)
    return data, stofu.launch(module, grid=(1,), block=(64,), args=[data], check=True).findings


_, findings = run(reverse(barrier=False))
for finding in findings:
    print(finding)
assert any(finding.rule == "lds-race" for finding in findings)

data, findings = run(reverse(barrier=True))
np.testing.assert_array_equal(data, np.arange(64)[::-1])
assert not findings
print("With the barrier, nothing is found.")

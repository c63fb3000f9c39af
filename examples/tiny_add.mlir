// b[i] = a[i] + 1, for blocks of up to 64.
// A kernel starts with its arguments' address in s[0:1], its work-item id in v0 and its workgroup id in ttmp9.
gfx.kernel @tiny_add(a: ptr, b: ptr) {
  logical.SLoadB128 vs[0:3], s[0:1], 0
  logical.VLShiftLeftOrB32 vv0, ttmp9, 6, v0 {comment = "global id"}
  logical.VLShiftLeftB32 vv0, 2, vv0
  logical.SWaitKmcnt 0
  logical.GlobalLoadB32 vv1, vv0, vs[0:1]
  logical.SWaitLoadcnt 0
  logical.VAddU32 vv1, vv1, 1
  logical.GlobalStoreB32 vv0, vv1, vs[2:3]
  logical.SEndpgm
}

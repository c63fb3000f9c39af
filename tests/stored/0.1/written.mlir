logical.template @double(x = vv0) -> (y = vv1) {
  logical.VTwice vv1, vv0
}

gfx.kernel @tiny_add(a: ptr, b: ptr) attributes {block = [64], lds = 16} {
  %args = gfx.s_load_b128 s[0:1], 0 : !gfx.sgpr<4>
  logical.VGetThreadIdX vv0
  logical.VLShiftLeftB32 vv0, 2, vv0 {comment = "bytes"}
  %x = gfx.global_load_b32 vv0, %args[0:1] : !gfx.vgpr
  gfx.v_mov_b32<e64> vv1, %x
  logical.instantiate @double(x = vv1, y = vv2)
  logical.SBranch "store"
  gfx.label "store"
  logical.VSubU32 vv2, vv2, %x
  logical.VAddU32 vv2, 1, vv2
  logical.GlobalStoreB32 vv0, vv2, %args[2:3]
  logical.SEndpgm
}

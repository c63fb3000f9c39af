// Checks both the instructions that come out and what they compute.
// RUN: stofu-opt %s --lower-logical --remap --lint --interpret -t asm | filecheck %s

// CHECK: arg0 = [0.0, 0.0, 0.5, 3.0]
// CHECK: v_max_num_f32
gfx.kernel @relu(x: ptr) attributes {block = [4], launch = {args = ["values:f32:-2,-0.25,0.5,3"]}} {
  logical.SLoadB64 vs[0:1], s[0:1], 0
  logical.VLShiftLeftB32 vv0, 2, v0
  logical.SWaitKmcnt 0
  logical.GlobalLoadB32 vv1, vv0, vs[0:1]
  logical.SWaitLoadcnt 0
  logical.instantiate @relu(x = vv1, y = vv2)
  logical.GlobalStoreB32 vv0, vv2, vs[0:1]
  logical.SEndpgm
}

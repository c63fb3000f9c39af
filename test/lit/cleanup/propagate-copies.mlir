// RUN: stofu-opt %s --propagate-copies --eliminate-dead-code | FileCheck %s

// CHECK-LABEL: @k
// CHECK-NEXT: gfx.v_mul_lo_u32 vv2, v0, 12
// CHECK-NEXT: gfx.global_store_b32 v0, vv2, s[0:1]
gfx.kernel @k {
  gfx.s_mov_b32 vs0, 12
  gfx.v_mov_b32 vv0, vs0
  gfx.v_mov_b32 vv1, v0
  gfx.v_mul_lo_u32 vv2, vv1, vv0
  gfx.global_store_b32 vv1, vv2, s[0:1]
  gfx.s_endpgm
}

// RUN: stofu-opt %s --peephole | FileCheck %s

// CHECK-LABEL: @k
// CHECK-NEXT: gfx.v_lshl_add_u32 v1, v0, 2, s2
// CHECK-NEXT: gfx.v_add3_u32 v1, v1, v0, 7
// CHECK-NEXT: gfx.v_and_b32 v1, s3, v1
// CHECK-NEXT: gfx.v_mul_f32 v1, v1, v1
// CHECK-NEXT: gfx.v_add_f32 v1, 1.0, v1
gfx.kernel @k {
  gfx.v_lshlrev_b32 v1, 2, v0
  gfx.v_add_nc_u32 v1, s2, v1
  gfx.v_add_nc_u32 v1, v1, v0
  gfx.v_add_nc_u32 v1, 7, v1
  gfx.v_and_b32<e64> v1, v1, s3
  gfx.v_mul_f32 v1, v1, v1
  gfx.v_add_f32 v1, v1, 1.0
  gfx.global_store_b32 v0, v1, s[0:1]
  gfx.s_endpgm
}

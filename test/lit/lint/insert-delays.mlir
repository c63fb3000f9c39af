// RUN: stofu-opt %s --insert-delays | FileCheck %s

// CHECK:      gfx.v_cvt_f32_u32
// CHECK-NEXT: gfx.s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(TRANS32_DEP_1)
// CHECK-NEXT: gfx.v_rcp_f32
// CHECK-NEXT: gfx.v_mul_f32
gfx.kernel @k {
  gfx.v_cvt_f32_u32 v1, v0
  gfx.v_rcp_f32 v1, v1
  gfx.v_mul_f32 v1, 2.0, v1
  gfx.s_endpgm
}

// RUN: %roundtrip

// CHECK: builtin.module attributes {gfx.target = #gfx.target<"gfx1201">} {

// CHECK-NEXT: logical.template @scale(x: f32 = vv0, by = vs[0:1]) -> (y = vv2) {
logical.template @scale(x: f32 = vv0, by = vs[0:1]) -> (y = vv2) {
  logical.VMulF32 vv2, vv0, vs1
}

// CHECK: gfx.kernel @all(x: ptr, n: i32, pair: bytes12) attributes {block = [8 : i64, 4 : i64], lds = 64 : i64} {
gfx.kernel @all(x: ptr, n: i32, pair: bytes12) attributes {block = [8, 4], lds = 64} {
  // CHECK-NEXT: gfx.label ".LBB0_1"
  gfx.label ".LBB0_1"
  // CHECK-NEXT: gfx.comment "on its own line"
  gfx.comment "on its own line"
  // CHECK-NEXT: logical.VMulF32 vv1, -|vv0|, 0.5 clamp {comment = "a // b {c}"}
  logical.VMulF32 vv1, -|vv0|, 0.5 clamp {comment = "a // b {c}"}  // dropped
  // CHECK-NEXT: logical.SBarrier
  logical.SBarrier
  // A comment that says SBarrier, after an op with no operands.
  // CHECK-NEXT: logical.instantiate @scale(x = 0.5, by = s[2:3], y = v1)
  logical.instantiate @scale(x = 0.5, by = s[2:3], y = v1)
  // CHECK-NEXT: gfx.v_mov_b32 v0, -0.0
  gfx.v_mov_b32 v0, -0.0
  // CHECK-NEXT: gfx.v_add_f32<e64> v0, v1, v2
  gfx.v_add_f32<e64> v0, v1, v2
  // CHECK-NEXT: gfx.v_cmpx_lt_f32 |v1|, v2
  gfx.v_cmpx_lt_f32 |v1|, v2
  // CHECK-NEXT: gfx.v_dual_mov_b32 v0, v1 :: v_dual_add_f32 v1, v2, v3
  gfx.v_dual_mov_b32 v0, v1 :: v_dual_add_f32 v1, v2, v3
  // CHECK-NEXT: gfx.s_getreg_b32 s2, hwreg(HW_REG_WAVE_MODE, 4, 4)
  gfx.s_getreg_b32 s2, hwreg(HW_REG_WAVE_MODE, 4, 4)
  // CHECK-NEXT: gfx.s_cbranch_scc1 ".LBB0_1"
  gfx.s_cbranch_scc1 ".LBB0_1"
  // CHECK-NEXT: gfx.s_endpgm
  gfx.s_endpgm
}

// CHECK: gfx.func @"odd name" {
// CHECK-NEXT: }
gfx.func @"odd name" {}

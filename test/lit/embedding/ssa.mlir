// RUN: stofu-opt %s --print-op-generic | stofu-opt | stofu-opt | filecheck %s
// RUN: stofu-opt %s --lower-ssa | filecheck %s --check-prefix=LOWERED

gfx.kernel @forms {
  gfx.v_mov_b32 vv3, 7%4
  %args = gfx.s_load_b128 s[0:1], 0 : !gfx.sgpr<4>
  %id = logical.VGetThreadIdX : !gfx.vgpr
  %x = gfx.global_load_b32 %id, %args[0:1] offset:4 {comment = "50% done"} : !gfx.vgpr
  %y = gfx.v_add_f32<e64> -|%x|, vv3 clamp : !gfx.vgpr
  %sum = gfx.v_fmac_f32 _ = %y, %x, %x : !gfx.vgpr
  %low, %carry = gfx.v_add_co_u32 %args[2], %id : !gfx.vgpr, !gfx.sgpr
  %borrow = gfx.v_sub_co_u32 v9, _, %low, 1 : !gfx.sgpr
  %high = gfx.v_add_co_ci_u32 null, %args[3], 0, %carry : !gfx.vgpr
  %address = gfx.join %low, %high : !gfx.vgpr<2>
  logical.GlobalStoreB32 %address, %sum, off
  gfx.s_endpgm
}

// CHECK:      gfx.v_mov_b32 vv3, 3
// CHECK-NEXT: %args = gfx.s_load_b128 s[0:1], 0 : !gfx.sgpr<4>
// CHECK-NEXT: %id = logical.VGetThreadIdX : !gfx.vgpr
// CHECK-NEXT: %x = gfx.global_load_b32 %id, %args[0:1] offset:4 {comment = "50% done"} : !gfx.vgpr
// CHECK-NEXT: %y = gfx.v_add_f32<e64> -|%x|, vv3 clamp : !gfx.vgpr
// CHECK-NEXT: %sum = gfx.v_fmac_f32 _ = %y, %x, %x : !gfx.vgpr
// CHECK-NEXT: %low, %carry = gfx.v_add_co_u32 %args[2], %id : !gfx.vgpr, !gfx.sgpr
// CHECK-NEXT: %borrow = gfx.v_sub_co_u32 v9, _, %low, 1 : !gfx.sgpr
// CHECK-NEXT: %high = gfx.v_add_co_ci_u32 null, %args[3], 0, %carry : !gfx.vgpr
// CHECK-NEXT: %address = gfx.join %low, %high : !gfx.vgpr<2>
// CHECK-NEXT: logical.GlobalStoreB32 %address, %sum, off

// Values are numbered above vv3, which the body names itself.
// LOWERED:      gfx.s_load_b128 vs[0:3], s[0:1], 0
// LOWERED-NEXT: logical.VGetThreadIdX vv4
// LOWERED-NEXT: gfx.global_load_b32 vv5, vv4, vs[0:1] offset:4 {comment = "50% done"}
// LOWERED-NEXT: gfx.v_add_f32<e64> vv6, -|vv5|, vv3 clamp
// LOWERED-NEXT: logical.VMovB32 vv7, vv6
// LOWERED-NEXT: gfx.v_fmac_f32 vv7, vv5, vv5
// LOWERED-NEXT: gfx.v_add_co_u32 vv8, vs4, vs2, vv4
// LOWERED-NEXT: gfx.v_sub_co_u32 v9, vs5, vv8, 1
// LOWERED-NEXT: gfx.v_add_co_ci_u32 vv9, null, vs3, 0, vs4
// LOWERED-NEXT: logical.VMovB32 vv10, vv8
// LOWERED-NEXT: logical.VMovB32 vv11, vv9
// LOWERED-NEXT: logical.GlobalStoreB32 vv[10:11], vv7, off

// RUN: stofu-opt %s --schedule --split-input-file | FileCheck %s
// RUN: not stofu-opt %s --schedule=max-vgprs=0 2>&1 | FileCheck %s --check-prefix=ZERO
// ZERO: error: max-vgprs must be at least 1

// Both loads go first, in a clause, and each use waits only for its own.
gfx.kernel @overlap {
  gfx.global_load_b32 v1, v0, s[0:1]
  gfx.s_wait_loadcnt 0
  gfx.v_exp_f32 v1, v1
  gfx.global_load_b32 v2, v0, s[2:3]
  gfx.s_wait_loadcnt 0
  gfx.v_add_f32 v1, v1, v2
  gfx.global_store_b32 v0, v1, s[0:1]
  gfx.s_endpgm
}
// CHECK-LABEL: @overlap
// CHECK-NEXT: s_clause 0x1
// CHECK-NEXT: global_load_b32 v1
// CHECK-NEXT: global_load_b32 v2
// CHECK-NEXT: s_wait_loadcnt 1
// CHECK-NEXT: v_exp_f32
// CHECK-NEXT: s_wait_loadcnt 0
// CHECK-NEXT: v_add_f32

// -----

// Two pointers may be equal, so the load stays after the store.
gfx.kernel @alias {
  gfx.v_mul_f32 v1, v4, v5 {comment = "area"}
  gfx.v_add_f32 v2, v5, v6 {comment = "sum"}
  gfx.global_store_b64 v0, v[1:2], s[0:1]
  gfx.global_load_b32 v3, v0, s[2:3]
  gfx.s_endpgm
}
// CHECK-LABEL: @alias
// CHECK-NEXT: v_dual_mul_f32 v1, v4, v5 :: v_dual_add_f32 v2, v5, v6 {comment = "area; sum"}
// CHECK-NEXT: global_store_b64
// CHECK-NEXT: global_load_b32

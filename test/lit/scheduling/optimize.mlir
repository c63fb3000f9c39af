// RUN: stofu-opt %s --optimize --lint --interpret='block=4 args="iota:i32:8"' | FileCheck %s

// Virtual registers and no waits go in, and a kernel that runs comes out.
gfx.kernel @add_halves(x: ptr) {
  gfx.s_load_b64 vs[0:1], s[0:1], 0
  gfx.v_lshlrev_b32 vv0, 2, v0
  gfx.global_load_b32 vv1, vv0, vs[0:1]
  gfx.v_mov_b32 vv2, vv1
  gfx.v_mul_lo_u32 vv5, vv1, vv1
  gfx.global_load_b32 vv3, vv0, vs[0:1] offset:16
  gfx.v_add_nc_u32 vv4, vv2, vv3
  gfx.global_store_b32 vv0, vv4, vs[0:1]
  gfx.s_endpgm
}
// CHECK: arg0 = [4, 6, 8, 10, 4, 5, 6, 7]
// CHECK: s_wait_kmcnt 0
// CHECK-NEXT: s_clause 0x1
// CHECK-NEXT: global_load_b32 [[A:v[0-9]+]],
// CHECK-NEXT: global_load_b32 [[B:v[0-9]+]],
// CHECK-NEXT: s_wait_loadcnt 0
// CHECK-NEXT: v_add_nc_u32 {{v[0-9]+}}, [[A]], [[B]]
// CHECK-NEXT: global_store_b32

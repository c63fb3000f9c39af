// RUN: stofu-opt %s --virtualize-registers | FileCheck %s

gfx.kernel @k {
  // What the launch provides stays physical, and each new value gets a name of its own.
  // CHECK: gfx.s_load_b64 vs[1000:1001], s[0:1], 0
  gfx.s_load_b64 s[0:1], s[0:1], 0
  // CHECK-NEXT: gfx.v_lshlrev_b32 vv1000, 3, v0
  gfx.v_lshlrev_b32 v0, 3, v0
  // CHECK-NEXT: gfx.v_not_b32 vv1002, vv1000
  gfx.v_not_b32 v2, v0
  // CHECK-NEXT: gfx.v_not_b32 vv2002, vv1002
  gfx.v_not_b32 v2, v2
  // CHECK-NEXT: gfx.v_mov_b32 vv2003, 0
  gfx.v_mov_b32 v3, 0

  // A masked write adds to the value that the other lanes keep.
  gfx.s_mov_b32 s2, exec_lo
  gfx.v_cmpx_lt_u32 8, v0
  // CHECK: gfx.v_mov_b32 vv2003, 1
  gfx.v_mov_b32 v3, 1
  gfx.s_mov_b32 exec_lo, s2
  // CHECK: gfx.global_store_b64 vv1000, vv[2002:2003], vs[1000:1001]
  gfx.global_store_b64 v0, v[2:3], s[0:1]
  gfx.s_endpgm
}

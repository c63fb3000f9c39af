// RUN: stofu-opt %s --eliminate-dead-code --remarks 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t

// CHECK-LABEL: @loads
// CHECK-NEXT: gfx.global_load_b32 vv1, v0, s[0:1]
// CHECK-NEXT: gfx.s_wait_loadcnt 0
// CHECK-NEXT: gfx.global_store_b32
gfx.kernel @loads {
  gfx.global_load_b32 vv1, v0, s[0:1]
  gfx.v_add_nc_u32 vv2, 4, v0
  gfx.global_load_b32 vv3, vv2, s[0:1]
  gfx.s_wait_loadcnt 1
  gfx.global_store_b32 v0, vv1, s[0:1]
  gfx.s_endpgm
}

// REMARK: remark: jumps is left alone: the target of this jump is not known
// CHECK-LABEL: @jumps
// CHECK-NEXT: gfx.v_mov_b32 v1, 0
gfx.kernel @jumps {
  gfx.v_mov_b32 v1, 0
  gfx.v_mov_b32 v1, 1
  gfx.s_setpc_b64 s[0:1]
}

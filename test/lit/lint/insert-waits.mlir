// RUN: stofu-opt %s --insert-waits --lint --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @exchange
// CHECK-NEXT:  gfx.s_load_b64
// CHECK-NEXT:  gfx.s_wait_kmcnt 0
// CHECK-NEXT:  gfx.global_load_b32 vv0
// CHECK-NEXT:  gfx.global_load_b32 vv1
// CHECK-NEXT:  gfx.s_wait_loadcnt 1
// CHECK-NEXT:  gfx.ds_store_b32
// CHECK-NEXT:  gfx.s_wait_loadcnt_dscnt 0x0
// CHECK-NEXT:  gfx.s_barrier_signal
gfx.kernel @exchange {
  gfx.s_load_b64 vs[0:1], s[0:1], 0
  gfx.global_load_b32 vv0, v0, vs[0:1]
  gfx.global_load_b32 vv1, v0, vs[0:1] offset:4
  gfx.ds_store_b32 v0, vv0
  gfx.s_barrier_signal -1
  gfx.s_barrier_wait -1
  gfx.global_store_b32 v0, vv1, vs[0:1]
  gfx.s_endpgm
}

// -----

gfx.kernel @computed_jump {
  // expected-error @+1 {{cannot place waits: the target of this jump is not known}}
  gfx.s_setpc_b64 s[0:1]
}

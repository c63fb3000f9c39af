// RUN: stofu-opt %s --split-input-file --verify-diagnostics --lower-logical | FileCheck %s

gfx.kernel @k {
  // CHECK: gfx.v_add_nc_u32 vv0, vv1, vs0 {comment = "kept"}
  logical.VAddU32 vv0, vv1, vs0 {comment = "kept"}
  // The order given is legal in the long encoding, so it stays.
  // CHECK-NEXT: gfx.v_mul_f32 v0, v1, 2.0
  logical.VMulF32 v0, v1, 2.0
  // This one has no long encoding, and its second source must be a VGPR.
  // CHECK-NEXT: gfx.v_fmaak_f32 v0, s2, v1, 0x40400000
  logical.VFmaakF32 v0, v1, s2, 0x40400000
  // CHECK-NEXT: gfx.s_barrier_signal -1
  // CHECK-NEXT: gfx.s_barrier_wait -1
  logical.SBarrier
  // CHECK-NEXT: gfx.s_wait_loadcnt 1
  // CHECK-NEXT: gfx.s_wait_kmcnt 0
  logical.SWaitCnt kmcnt:0 loadcnt:1
  // CHECK-NEXT: gfx.v_mov_b32 v2, v1
  // CHECK-NEXT: gfx.v_mov_b32 v1, v0
  logical.VMovB64 v[1:2], v[0:1]
  // CHECK-NEXT: gfx.ds_load_b128 v[4:7], v1 offset:8
  // CHECK-NEXT: gfx.ds_load_b64 v[8:9], v1 offset:24
  logical.DSLoadB192 v[4:9], v1 offset:8
  // CHECK-NEXT: gfx.s_endpgm
  gfx.s_endpgm
}
// -----
gfx.kernel @k {
  logical.SWaitTensorcnt 0  // expected-error {{gfx1201 has no instruction for logical.SWaitTensorcnt}}
}
// -----
gfx.kernel @k {
  logical.VAddPKF32 v[1:2], v[0:1], v[2:3]  // expected-error {{would overwrite}}
}
// -----
gfx.kernel @k {
  logical.VAddPKF32 v[0:1], v[2:3], v[4:5] op_sel:[1,0]  // expected-error {{'op_sel' is not supported}}
}
// -----
gfx.kernel @k {
  logical.VMovB64 v[0:2], v[4:5]  // expected-error {{v[0:2] must be a range of 2 registers}}
}
// -----
gfx.kernel @k {
  logical.SCmpKEQU32 s0, -1  // expected-error {{from 0 to 65535}}
}
// -----
gfx.kernel @k {
  logical.SWaitCnt  // expected-error {{needs at least one of loadcnt}}
}
// -----
gfx.kernel @k {
  logical.SBarrier 1  // expected-error {{takes 0 operands, not 1}}
}
// -----
gfx.kernel @k {
  // DPP reads the first source from another lane, so the sources are not exchanged.
  logical.VAddU32 v0, s1, v2 row_shr:1  // expected-error {{s1}}
}

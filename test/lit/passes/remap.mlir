// RUN: stofu-opt %s --split-input-file --verify-diagnostics --remap="vgpr-offset=10 sgpr-offset=5" | FileCheck %s

gfx.kernel @k {
  // CHECK: logical.VAddU32 v10, v100, 42
  logical.VAddU32 vv0, v100, 42
  // CHECK-NEXT: gfx.v_mul_f16 v11.h, -|v10.l|, s5 clamp
  gfx.v_mul_f16 vv1.h, -|vv0.l|, vs0 clamp
  // CHECK-NEXT: logical.BufferLoadB128 v[12:15], v10, s[8:11], null offen offset:16
  logical.BufferLoadB128 vv[2:5], vv0, vs[3:6], null offen offset:16
}
// -----
gfx.kernel @k {
  logical.GlobalLoadB64 vv[245:246], v0, s[0:1]  // expected-error {{v[255:256], but gfx1201 ends at v255}}
}
// -----
gfx.kernel @k {
  logical.SMovB32 vs101, 0  // expected-error {{ends at s105}}
}
// -----
gfx.kernel @k {
  logical.SLoadB128 vs[0:3], s[0:1], 0  // expected-error {{s[5:8], which must start at a multiple of 4}}
}
// -----
gfx.kernel @k {
  logical.instantiate @relu(x = vv0, y = vv1)  // expected-error {{run lower-logical first}}
}

// RUN: stofu-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: invalid.mlir:6:3: error: unknown logical instruction 'VAddu32'; did you mean 'VAddU32'?
gfx.kernel @k {

  logical.VAddu32 v0, v1, v2
}
// CHECK-NEXT: {{^}}  logical.VAddu32 v0, v1, v2
// CHECK-NEXT: {{^}}  ^
// -----
gfx.kernel @k {
  gfx.v_ad_f32 v0, v1, v2  // expected-error {{did you mean 'v_add_f32'?}}
}
// -----
gfx.kernl @k {}  // expected-error {{did you mean 'gfx.kernel'?}}
// -----
gfx.kernel @k {
  VAddU32 v0, v1, v2  // expected-error {{did you mean 'logical.VAddU32'?}}
}
// -----
gfx.kernel @k {
  logical.VAddU32 v0, v1  // expected-error {{operands}}
}
// -----
gfx.kernel @k {
  logical.VPrngB32 v0  // expected-error {{takes 2 operands, not 1}}
}
// -----
gfx.kernel @k {
  logical.SAddU32 s0, v1, 2  // expected-error {{v1}}
}
// -----
gfx.kernel @k {
  logical.GlobalLoadB64 vv0, vv1, vs[0:1]  // expected-error {{vv0}}
}
// -----
gfx.kernel @k {
  logical.SLoadB128 s[2:5], s[0:1], 0  // expected-error {{s[2:5]}}
}
// -----
gfx.kernel @k {
  logical.VMovB32 v256, 0  // expected-error {{v256}}
}
// -----
gfx.kernel @k {
  logical.VAdd3U32 vv0, vs0, vs1, vs2  // expected-error {{constant bus}}
}
// -----
gfx.kernel @k {
  logical.VAdd3U32 v0, 1000, 2000, v1  // expected-error {{literal}}
}
// -----
gfx.kernel @k {
  logical.VAndB32 v0, v1, v2 offset:4  // expected-error {{offset}}
}
// -----
gfx.kernel @k {
  gfx.label "loop"
  logical.SBranch "lop"  // expected-error {{'lop' is not defined; did you mean 'loop'?}}
}
// -----
gfx.kernel @k {
  gfx.label "loop"
  gfx.label "loop"  // expected-error {{defined twice}}
}
// -----
gfx.kernel @k {}
gfx.kernel @k {}  // expected-error {{'k' is defined twice}}
// -----
gfx.kernel @k(x: f33) {}  // expected-error {{unknown argument type 'f33'}}
// -----
gfx.kernel @k(x: ptr, x: ptr) {}  // expected-error {{same name}}
// -----
gfx.kernel @k attributes {block = [64, 64]} {}  // expected-error {{at most 1024}}
// -----
gfx.kernel @k attributes {lds = 70000} {}  // expected-error {{between 0 and 65536}}
// -----
gfx.kernel @k attributes {lds = "big"} {}  // expected-error {{'lds' must be}}
// -----
gfx.kernel @k attributes {blok = [64]} {}  // expected-error {{did you mean 'block'?}}
// -----
logical.VMovB32 v0, 1  // expected-error {{must be inside}}
// -----
gfx.kernel @k {
  // expected-error @+1 {{holds another instruction}}
  "gfx.v_mov_b32"() <{instruction = #gfx.instruction<"v_not_b32 v0, 1">}> : () -> ()
}
// -----
// expected-error @below {{unknown target 'gfx9999'}}
builtin.module attributes {gfx.target = #gfx.target<"gfx9999">} {}

// RUN: stofu-opt %s --split-input-file --verify-diagnostics --expand-templates | FileCheck %s

// CHECK-NOT: logical.template
logical.template @count(x: f32 = vv0) -> (y = vv1) {
  gfx.label "again"
  logical.VMulF32 vv2, vv0, vv0
  logical.VAddF32 vv1, vv2, vv0
  logical.SCBranchSCC1 "again"
}

gfx.kernel @k {
  // CHECK: gfx.label "again"
  // CHECK-NEXT: logical.VMulF32 vv8, v1, v1
  // CHECK-NEXT: logical.VAddF32 vv7, vv8, v1
  // CHECK-NEXT: logical.SCBranchSCC1 "again"
  logical.instantiate @count(x = v1, y = vv7)
  // CHECK-NEXT: gfx.label "again_1"
  // CHECK-NEXT: logical.VMulF32 v12, v10, v10
  // CHECK-NEXT: logical.VAddF32 v11, v12, v10
  // CHECK-NEXT: logical.SCBranchSCC1 "again_1"
  logical.instantiate @count {vgpr_offset = 10}
  // A number is converted by value.
  // CHECK-NEXT: logical.VMovB32 vv9, 0x40400000
  // CHECK: logical.VAddF32 v2, vv10, vv9
  logical.instantiate @count(x = 3, y = v2)
  // The output is also the input, so the input is read from a copy.
  // CHECK: logical.VMovB32 vv11, v3
  // CHECK: logical.VAddF32 v3, vv12, vv11
  logical.instantiate @count(x = v3, y = v3)
}
// -----
gfx.kernel @k {
  logical.instantiate @relu(z = v0)  // expected-error {{no input or output 'z'; it has x, y}}
}
// -----
gfx.kernel @k {
  logical.instantiate @relu {sgpr_offset = 4}  // expected-error {{needs vgpr_offset}}
}
// -----
gfx.kernel @k {
  logical.instantiate @relu {vgpr_offset = 255}  // expected-error {{v256}}
}
// -----
gfx.kernel @k {
  logical.instantiate @relu(x = v0, y = v1) {vgpr_offset = 4}  // expected-error {{not both}}
}
// -----
logical.template @t {
  logical.instantiate @t  // expected-error {{@t uses itself}}
}
gfx.kernel @k {
  logical.instantiate @t
}
// -----
logical.template @t(x = v0) {}  // expected-error {{must be a whole virtual register}}
// -----
logical.template @t(x = vv[0:1]) -> (y = vv1) {}  // expected-error {{share a register}}
// -----
logical.template @t(x = vv0) {
  logical.GlobalStoreB64 v0, vv[0:1], s[0:1]
}
gfx.kernel @k {
  logical.instantiate @t(x = v1)  // expected-error {{partly outside}}
}

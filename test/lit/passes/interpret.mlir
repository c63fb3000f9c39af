// RUN: stofu-opt %s --split-input-file --verify-diagnostics --lower-logical --remap --interpret | FileCheck %s

// CHECK: // arg0 = [0.0, 1.5, 3.0, 4.5]
// CHECK-NEXT: builtin.module
gfx.kernel @scale(x: ptr, by: f32) attributes {block = [4], launch = {args = ["iota:f32:4", "f32:1.5"]}} {
  logical.SLoadB96 vs[0:2], s[0:1], 0
  logical.VLShiftLeftB32 vv0, 2, v0
  logical.SWaitKmcnt 0
  logical.GlobalLoadB32 vv1, vv0, vs[0:1]
  logical.SWaitLoadcnt 0
  logical.VMulF32 vv1, vs2, vv1
  logical.GlobalStoreB32 vv0, vv1, vs[0:1]
  logical.SEndpgm
}
// -----
gfx.kernel @past_the_end attributes {launch = {block = 8, args = ["zeros:i32:4"]}} {
  logical.SLoadB64 vs[0:1], s[0:1], 0
  logical.VLShiftLeftB32 vv0, 2, v0
  logical.SWaitKmcnt 0
  logical.GlobalStoreB32 vv0, v0, vs[0:1]  // expected-error {{lane 4}}
  logical.SEndpgm
}
// -----
gfx.kernel @forever attributes {launch = {block = 1, max_steps = 1000}} {
  gfx.label "again"
  logical.SBranch "again"  // expected-error {{step-limit}}
}
// -----
gfx.kernel @k {}  // expected-error {{needs a block size}}
// -----
gfx.kernel @k attributes {launch = {gird = 1}} {}  // expected-error {{did you mean 'grid'?}}
// -----
// expected-error @+1 {{argument 'zeroes:i32:4': unknown kind 'zeroes'; did you mean 'zeros'?}}
gfx.kernel @k attributes {launch = {block = 1, args = ["zeroes:i32:4"]}} {}
// -----
// expected-error @+1 {{'300' is not a valid uint8}}
gfx.kernel @k attributes {launch = {block = 1, args = ["u8:300"]}} {}
// -----
// expected-error @+1 {{at most 4 GiB}}
gfx.kernel @k attributes {launch = {block = 1, args = ["zeros:f64:99999x99999"]}} {}

// RUN: stofu-opt %s --defs %S/Inputs/extra --lower-logical --annotate-cost | FileCheck %s

gfx.kernel @k {
  // CHECK: gfx.v_foo_f32 v0, v1, s2 {cycles = 1{{.*}}latency = 7
  logical.VFoo v0, v1, s2
}

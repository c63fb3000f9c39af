// RUN: stofu-opt %s --eliminate-unreachable-code | FileCheck %s

// CHECK-LABEL: @k
// CHECK-NEXT: gfx.s_cbranch_scc1 "end"
// CHECK-NEXT: gfx.label "spin"
// CHECK-NEXT: gfx.label "next"
// CHECK-NEXT: gfx.v_mov_b32 v1, 2
// CHECK-NEXT: gfx.label "end"
// CHECK-NEXT: gfx.s_endpgm
// CHECK-NEXT: }
gfx.kernel @k {
  gfx.s_cbranch_scc1 "end"
  gfx.s_branch "next"
  gfx.label "spin"
  gfx.v_mov_b32 v1, 1
  gfx.s_branch "spin"
  gfx.label "next"
  gfx.v_mov_b32 v1, 2
  gfx.label "end"
  gfx.s_endpgm
  gfx.v_mov_b32 v1, 3
}

// The figures are LLVM's scheduling weights.
// RUN: stofu-opt %s --annotate-cost | FileCheck %s
// RUN: stofu-opt %s --annotate-cost -t asm | FileCheck %s --check-prefix=ASM

// CHECK: gfx.kernel @k attributes {cycles = 3 : i64, latency = 327 : i64}
gfx.kernel @k {
  // CHECK-NEXT: gfx.global_load_b32 v1, v0, s[0:1] {cycles = 1 : i64, latency = 320 : i64}
  // ASM: global_load_b32 v1, v0, s[0:1]{{.*}}320
  gfx.global_load_b32 v1, v0, s[0:1]
  // CHECK-NEXT: gfx.v_add_f32 v1, v1, v1 {comment = "twice", cycles = 1 : i64, latency = 5 : i64}
  // ASM-NEXT: v_add_f32 v1, v1, v1{{.*}}twice
  gfx.v_add_f32 v1, v1, v1 {comment = "twice"}
  // CHECK-NEXT: gfx.s_mov_b32 s0, 0 {cycles = 1 : i64, latency = 2 : i64}
  gfx.s_mov_b32 s0, 0
}

// RUN: stofu-opt %s --fix-hazards --lint -t asm | grep -v CHECK | FileCheck %s

// The first wait moves both literals four bytes on.
// CHECK:      s_getpc_b64
// CHECK-NEXT: s_wait_alu depctr_sa_sdst(0)
// CHECK-NEXT: s_add_co_u32 s0, s0, far@rel32@lo+8
// CHECK-NEXT: s_add_co_ci_u32 s1, s1, far@rel32@hi+16
// CHECK-NEXT: s_wait_alu depctr_sa_sdst(0)
// CHECK-NEXT: s_setpc_b64
k:
  v_mov_b32 v0, s0
  s_getpc_b64 s[0:1]
  s_add_co_u32 s0, s0, far@rel32@lo+4
  s_add_co_ci_u32 s1, s1, far@rel32@hi+12
  s_setpc_b64 s[0:1]
far:
  s_endpgm

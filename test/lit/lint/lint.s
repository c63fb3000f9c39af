// RUN: not stofu-lint %s | FileCheck %s
// RUN: not stofu-opt --lint %s 2>&1 | FileCheck %s --check-prefixes=CHECK,PASS

.type k,@function
k:
  global_load_b32 v1, v0, s[0:1]
  v_mov_b32 v2, v1
// CHECK:      lint.s:7:3: error: v1 is read while global_load_b32 at line 6 may still be writing it; add 's_wait_loadcnt 0' before this instruction [missing-wait]
// CHECK-NEXT: lint.s:6:3: note: the earlier instruction

  global_load_b32 v1, v0, s[0:1]
  global_load_b32 v2, v0, s[0:1]
  s_wait_loadcnt 0
// CHECK-NEXT: lint.s:13:3: warning: this wait is stricter than needed; 's_wait_loadcnt 1' is enough [strict-wait]
  v_mov_b32 v3, v1

.rept 2
  s_waitcnt vmcnt(0)
// CHECK-NEXT: lint.s:18:3: warning: s_waitcnt ignores its operand here and waits for everything; use a wait for one counter [legacy-wait]
// CHECK:      note: this is the first of 2 like it
.endr

  ds_store_b32 v0, v3
  s_barrier_signal -1
// CHECK-NEXT: lint.s:24:3: warning: ds_store_b32 at line 23 may still be in flight, so other waves may miss it; add 's_wait_dscnt 0' before the barrier [barrier-wait]

  v_wmma_f16_16x16x16_f16 v[4:7], v[0:3], v[0:3], 0
  v_wmma_f16_16x16x16_f16 v[0:3], v[4:7], v[4:7], 0
// CHECK:      lint.s:28:3: error: v4 is the result of the WMMA at line 27, with no VALU instruction between; add 'v_nop' before this instruction [hazard]

  v_mov_b32 v8, 0
// CHECK:      lint.s:31:3: error: v8 is used, but 'k' declares .amdhsa_next_free_vgpr 8; make that 9 [register-limit]

  s_nop 0  // stofu-lint: ignore[hazzard]
// CHECK-NEXT: lint.s:34:3: warning: there is no rule 'hazzard'; did you mean 'hazard'? [bad-suppression]

  s_setpc_b64 s[2:3]
// CHECK-NEXT: lint.s:37:3: warning: the target of this jump is not known, so lint cannot follow what happens next [not-checked]
// PASS-NEXT:  lint.s: error: lint found 3 error(s)

.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_wavefront_size32 1
  .amdhsa_next_free_vgpr 8
  .amdhsa_next_free_sgpr 8
.end_amdhsa_kernel

// Checks that a known bug is reported, and that the repair is the expected one.
// RUN: not stofu-lint %s | filecheck %s --check-prefix=LINT
// RUN: stofu-opt %s --insert-waits -t asm | filecheck %s --check-prefix=FIXED

fill:
  s_load_b64 s[2:3], s[0:1], 0
  v_lshlrev_b32 v1, 2, v0
  global_store_b32 v1, v0, s[2:3]
  s_endpgm

// LINT: missing_wait.s:8:{{.*}}missing-wait
// FIXED: {{^\s*}}s_wait_kmcnt
// FIXED-NEXT: global_store_b32

// RUN: stofu-opt %s --strip-waits -t asm | grep -v CHECK | FileCheck %s

// CHECK:      global_load_b32
// CHECK-NEXT: ds_store_b32
// CHECK-NEXT: s_wait_dscnt 0
// CHECK-NEXT: s_barrier_signal
k:
  global_load_b32 v1, v0, s[0:1]
  s_wait_loadcnt 0
  ds_store_b32 v0, v1
  s_wait_dscnt 0
  s_barrier_signal -1
  s_barrier_wait -1
  s_endpgm

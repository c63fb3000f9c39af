// RUN: xdsl-opt %s -p stofu-insert-waits -t stofu-asm | filecheck %s
// RUN: xdsl-opt %s -t 'stofu-hsaco{file="%t.hsaco"}' && xdsl-opt %t.hsaco | filecheck %s --check-prefix=IR

ds_load_b32 v1, v0
v_add_nc_u32 v1, v1, v1
s_endpgm

// CHECK:      ds_load_b32 v1, v0
// CHECK-NEXT: s_wait_dscnt 0
// CHECK-NEXT: v_add_nc_u32 v1, v1, v1

// IR:      gfx.ds_load_b32 v1, v0
// IR-NEXT: gfx.v_add_nc_u32{{.*}} v1, v1, v1

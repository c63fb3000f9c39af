// RUN: stofu-opt %s --split-input-file --verify-diagnostics -t asm | FileCheck %s

// CHECK: error: unknown data type 'i24'
gfx.data "i24", 1

// -----
// CHECK: error: gfx.fill takes a count, a width and a pattern
gfx.fill 4

// -----
// CHECK: error: an alignment must be a power of two
gfx.align 24

// -----
// CHECK: error: '.loc 1 1\ns_trap 2' is not a directive that can be kept as text
gfx.directive ".loc 1 1\0As_trap 2"

// -----
// CHECK: error: there is no kernel 'absent' for this descriptor
gfx.descriptor "absent"

// -----
// CHECK: error: 'elf' cannot have binding = 'public'
gfx.label "a" {elf = {binding = "public"}}

// -----
// CHECK: error: gfx1201 has no descriptor setting 'kernarg_sise'; did you mean 'kernarg_size'?
gfx.kernel @k attributes {descriptor = {kernarg_sise = 8}} {}

// -----
// CHECK: error: unknown operand 'vcc_low'; did you mean 'vcc_lo'?
gfx.kernel @k {
  gfx.s_mov_b32 vcc_low, 0
}

// -----
// CHECK: error: unknown operand 'loop'; put a label in double quotes
gfx.kernel @k {
  gfx.s_branch loop
}

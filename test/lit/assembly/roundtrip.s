; RUN: stofu-opt %s | FileCheck %s --check-prefix=IR
; RUN: stofu-opt %s --print-op-generic | stofu-opt -t asm | FileCheck %s --check-prefix=ASM

.set vgprSum, 4
.globl count
.p2align 8
.type count,@function
count:
1:  v_add_nc_u32_e32 v[vgprSum+1] 1 v0  // one more
    .long 0xbf800001
    s_cbranch_scc1 1b
    s_endpgm
.size count, .-count

.rodata
table: .long 7, table-count
.p2align 6
.amdhsa_kernel count
  .amdhsa_next_free_vgpr .amdgcn.next_free_vgpr
  .amdhsa_next_free_sgpr 0
.end_amdhsa_kernel

; The comments of this file survive too, so each pattern is tied to the start of its line.
; IR:      {{^}}  gfx.symbol "vgprSum", 4
; IR-NEXT: gfx.align 256
; IR-NEXT: gfx.kernel @count attributes {elf = {binding = "global", type = "function", size = ".Lhere.1-count"}, descriptor = {next_free_vgpr = 6 : i64, next_free_sgpr = 0 : i64}} {
; IR-NEXT:   gfx.label ".L1.1"
; IR-NEXT:   gfx.v_add_nc_u32<e32> v5<"vgprSum+1">, 1, v0 {comment = "one more"}
; IR-NEXT:   gfx.s_nop 1
; IR-NEXT:   gfx.s_cbranch_scc1 ".L1.1"
; IR:      {{^}}  gfx.section ".rodata", "a", "progbits" {
; IR-NEXT:   gfx.label "table"
; IR-NEXT:   gfx.data "i32", 7, "table-count"
; IR-NEXT:   gfx.align 64
; IR-NEXT:   gfx.descriptor "count"

; ASM:      {{^\s}}.set vgprSum, 4
; ASM:      {{^}}count:
; ASM-NEXT: .L1.1:
; ASM-NEXT:   v_add_nc_u32_e32 v[vgprSum+1], 1, v0 ; one more
; ASM:      {{^\s}}.size count, .Lhere.1-count
; ASM:      {{^\s}}.long 7, table-count
; ASM:      {{^\s+}}.amdhsa_next_free_vgpr 6
; ASM:      {{^\s+}}.symbol: count.kd

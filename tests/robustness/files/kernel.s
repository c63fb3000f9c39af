// out[i] = 3 * i + 7, with a little of everything that the assembler reads
.amdgcn_target "amdgcn-amd-amdhsa--gfx1201"
.set vValue, 1
.macro scale dst:req, by=3
  .if \by > 1
    v_mul_lo_u32 v[\dst], v0, \by ; the product
  .else
    v_mov_b32 v[\dst], v0
  .endif
.endm
.text
.type add_bias,@function
add_bias:
  s_getpc_b64 s[6:7]
  s_add_co_u32 s6, s6, bias@rel32@lo+4
  s_add_co_ci_u32 s7, s7, bias@rel32@hi+12
  s_load_b32 s6, s[6:7], 0
  s_wait_kmcnt 0
  v_add_nc_u32 v1, s6, v1
  s_setpc_b64 s[30:31]
.size add_bias, .-add_bias
.globl k
.p2align 8
.type k,@function
k:
  s_load_b64 s[2:3], s[0:1], 0x0
  scale vValue
  s_call_b64 s[30:31], add_bias
  /* a comment
     of two lines */
  s_mov_b32 s4, 2
1:
.irp n, 2, 3
  v_add_f32_dpp v\n, -|v1|, v0 row_shr:1 bound_ctrl:1
.endr
  s_sub_co_u32 s4, s4, 1
  s_cbranch_scc0 1b
  v_dual_mov_b32 v2, 1.5 :: v_dual_lshlrev_b32 v3, 2, v0
  s_wait_kmcnt 0
  global_store_b32 v3, v[vValue], s[2:3] offset:0 scope:SCOPE_CU
.rept 2
  .long 0xbf800000
.endr
  s_endpgm
.section .rodata,"a",@progbits
bias: .long 7
  .asciz "text\n"
.p2align 6
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size 8
  .amdhsa_next_free_vgpr max(4, vValue+1)
  .amdhsa_next_free_sgpr 32
.end_amdhsa_kernel
.data
  .quad bias
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: k
    .symbol: k.kd
    .args:
      - {.name: out, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 32
    .sgpr_count: 32
    .vgpr_count: 4
    .max_flat_workgroup_size: 64
...
.end_amdgpu_metadata

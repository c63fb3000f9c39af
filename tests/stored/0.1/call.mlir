builtin.module attributes {gfx.target = #gfx.target<"gfx1201">, gfx.metadata = {amdhsa.target = "amdgcn-amd-amdhsa--gfx1201", amdhsa.version = [1 : i64, 2 : i64]}} {
  gfx.directive ".ident \22Debian clang version 22.1.8 (1~deb12u1)\22"
  gfx.directive ".addrsig"
  gfx.align 4 {comment = "-- Begin function gcd"}
  gfx.func @gcd attributes {elf = {type = "function", size = ".Lfunc_end0-gcd"}} {
    gfx.comment "@gcd"
    gfx.comment "%bb.0:"
    gfx.s_wait_loadcnt_dscnt 0x0
    gfx.s_wait_expcnt 0x0
    gfx.s_wait_samplecnt 0x0
    gfx.s_wait_bvhcnt 0x0
    gfx.s_wait_kmcnt 0x0
    gfx.s_mov_b32 s1, 0
    gfx.s_mov_b32 s0, exec_lo
    gfx.v_cmpx_ne_u32<e32> 0, v1
    gfx.s_cbranch_execz ".LBB0_3"
    gfx.label ".LBB0_1" {comment = "=>This Inner Loop Header: Depth=1"}
    gfx.v_sub_nc_u32<e32> v2, 0, v0
    gfx.v_ashrrev_i32<e32> v3, 31, v0
    gfx.s_delay_alu instid0(VALU_DEP_2) | instskip(SKIP_1) | instid1(VALU_DEP_1)
    gfx.v_max_i32<e32> v2, v2, v0
    gfx.v_mov_b32<e32> v0, v1
    gfx.v_sub_nc_u32<e32> v1, 0, v0
    gfx.s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_1)
    gfx.v_max_i32<e32> v1, v1, v0
    gfx.v_cvt_f32_u32<e32> v4, v1
    gfx.v_sub_nc_u32<e32> v5, 0, v1
    gfx.s_delay_alu instid0(VALU_DEP_2) | instskip(NEXT) | instid1(TRANS32_DEP_1)
    gfx.v_rcp_iflag_f32<e32> v4, v4
    gfx.v_mul_f32<e32> v4, 0x4f7ffffe, v4
    gfx.s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_1)
    gfx.v_cvt_u32_f32<e32> v4, v4
    gfx.v_mul_lo_u32 v5, v5, v4
    gfx.s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_1)
    gfx.v_mul_hi_u32 v5, v4, v5
    gfx.v_add_nc_u32<e32> v4, v4, v5
    gfx.s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_1)
    gfx.v_mul_hi_u32 v4, v2, v4
    gfx.v_mul_lo_u32 v4, v4, v1
    gfx.s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_1)
    gfx.v_sub_nc_u32<e32> v2, v2, v4
    gfx.v_sub_nc_u32<e32> v4, v2, v1
    gfx.v_cmp_ge_u32<e32> vcc_lo, v2, v1
    gfx.s_wait_alu depctr_va_vcc(0)
    gfx.s_delay_alu instid0(VALU_DEP_2) | instskip(NEXT) | instid1(VALU_DEP_1)
    gfx.v_cndmask_b32<e32> v2, v2, v4, vcc_lo
    gfx.v_sub_nc_u32<e32> v4, v2, v1
    gfx.v_cmp_ge_u32<e32> vcc_lo, v2, v1
    gfx.s_wait_alu depctr_va_vcc(0)
    gfx.s_delay_alu instid0(VALU_DEP_2) | instskip(NEXT) | instid1(VALU_DEP_1)
    gfx.v_cndmask_b32<e32> v1, v2, v4, vcc_lo
    gfx.v_xor_b32<e32> v1, v1, v3
    gfx.s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_1)
    gfx.v_sub_nc_u32<e32> v1, v1, v3
    gfx.v_cmp_eq_u32<e32> vcc_lo, 0, v1
    gfx.s_wait_alu depctr_sa_sdst(0)
    gfx.s_or_b32 s1, vcc_lo, s1
    gfx.s_wait_alu depctr_sa_sdst(0)
    gfx.s_and_not1_b32 exec_lo, exec_lo, s1
    gfx.s_cbranch_execnz ".LBB0_1"
    gfx.comment "%bb.2:"
    gfx.s_or_b32 exec_lo, exec_lo, s1
    gfx.label ".LBB0_3"
    gfx.s_wait_alu depctr_sa_sdst(0)
    gfx.s_or_b32 exec_lo, exec_lo, s0
    gfx.s_setpc_b64 s[30:31]
    gfx.label ".Lfunc_end0"
    gfx.comment "-- End function"
    gfx.symbol ".Lgcd.num_vgpr", 6
    gfx.symbol ".Lgcd.num_agpr", 0
    gfx.symbol ".Lgcd.numbered_sgpr", 32
    gfx.symbol ".Lgcd.num_named_barrier", 0
    gfx.symbol ".Lgcd.private_seg_size", 0
    gfx.symbol ".Lgcd.uses_vcc", 1
    gfx.symbol ".Lgcd.uses_flat_scratch", 0
    gfx.symbol ".Lgcd.has_dyn_sized_stack", 0
    gfx.symbol ".Lgcd.has_recursion", 0
    gfx.symbol ".Lgcd.has_indirect_call", 0
    gfx.comment "-- Begin function call"
  }
  gfx.align 256
  gfx.kernel @call attributes {elf = {visibility = "protected", binding = "global", type = "function", size = ".Lfunc_end1-call"}, descriptor = {group_segment_fixed_size = 0 : i64, private_segment_fixed_size = 0 : i64, kernarg_size = 16 : i64, user_sgpr_count = 2 : i64, user_sgpr_dispatch_ptr = 0 : i64, user_sgpr_queue_ptr = 0 : i64, user_sgpr_kernarg_segment_ptr = 1 : i64, user_sgpr_dispatch_id = 0 : i64, user_sgpr_private_segment_size = 0 : i64, wavefront_size32 = 1 : i64, uses_dynamic_stack = 0 : i64, enable_private_segment = 0 : i64, system_sgpr_workgroup_id_x = 1 : i64, system_sgpr_workgroup_id_y = 0 : i64, system_sgpr_workgroup_id_z = 0 : i64, system_sgpr_workgroup_info = 0 : i64, system_vgpr_workitem_id = 0 : i64, next_free_vgpr = 8 : i64, next_free_sgpr = 33 : i64, reserve_vcc = 1 : i64, float_round_mode_32 = 0 : i64, float_round_mode_16_64 = 0 : i64, float_denorm_mode_32 = 3 : i64, float_denorm_mode_16_64 = 3 : i64, fp16_overflow = 0 : i64, workgroup_processor_mode = 1 : i64, memory_ordered = 1 : i64, forward_progress = 1 : i64, inst_pref_size = 2 : i64, round_robin_scheduling = 0 : i64, exception_fp_ieee_invalid_op = 0 : i64, exception_fp_denorm_src = 0 : i64, exception_fp_ieee_div_zero = 0 : i64, exception_fp_ieee_overflow = 0 : i64, exception_fp_ieee_underflow = 0 : i64, exception_fp_ieee_inexact = 0 : i64, exception_int_div_zero = 0 : i64}, metadata = {".args" = [{".address_space" = "global", ".is_const" = true, ".offset" = 0 : i64, ".size" = 8 : i64, ".type_name" = "int*", ".value_kind" = "global_buffer"}, {".address_space" = "global", ".offset" = 8 : i64, ".size" = 8 : i64, ".type_name" = "int*", ".value_kind" = "global_buffer"}], ".group_segment_fixed_size" = 0 : i64, ".kernarg_segment_align" = 8 : i64, ".kernarg_segment_size" = 16 : i64, ".language" = "OpenCL C", ".language_version" = [2 : i64, 0 : i64], ".max_flat_workgroup_size" = 256 : i64, ".name" = "call", ".private_segment_fixed_size" = 0 : i64, ".sgpr_count" = 35 : i64, ".sgpr_spill_count" = 0 : i64, ".symbol" = "call.kd", ".uses_dynamic_stack" = false, ".vgpr_count" = 8 : i64, ".vgpr_spill_count" = 0 : i64, ".wavefront_size" = 32 : i64, ".workgroup_processor_mode" = 1 : i64}} {
    gfx.comment "@call"
    gfx.comment "%bb.0:"
    gfx.s_load_b128 s[4:7], s[0:1], 0x0
    gfx.v_dual_mov_b32 v1, 0 :: v_dual_and_b32 v2, 7, v0
    gfx.v_lshl_add_u32 v0, ttmp9, 6, v0
    gfx.s_getpc_b64 s[0:1]
    gfx.s_wait_alu depctr_sa_sdst(0)
    gfx.s_sext_i32_i16 s1, s1
    gfx.s_add_co_u32 s0, s0, "primes@rel32@lo+12"
    gfx.s_wait_alu depctr_sa_sdst(0)
    gfx.s_add_co_ci_u32 s1, s1, "primes@rel32@hi+24"
    gfx.s_mov_b32 s32, 0
    gfx.v_lshlrev_b32<e32> v2, 2, v2
    gfx.v_lshlrev_b64<e32> v[6:7], 2, v[0:1]
    gfx.global_load_b32 v2, v2, s[0:1]
    gfx.s_getpc_b64 s[0:1]
    gfx.s_wait_alu depctr_sa_sdst(0)
    gfx.s_sext_i32_i16 s1, s1
    gfx.s_add_co_u32 s0, s0, "gcd@rel32@lo+12"
    gfx.s_wait_alu depctr_sa_sdst(0)
    gfx.s_add_co_ci_u32 s1, s1, "gcd@rel32@hi+24"
    gfx.s_wait_kmcnt 0x0
    gfx.v_add_co_u32 v0, vcc_lo, s4, v6
    gfx.s_delay_alu instid0(VALU_DEP_1)
    gfx.v_add_co_ci_u32<e64> v1, null, s5, v7, vcc_lo
    gfx.global_load_b32 v0, v[0:1], off
    gfx.s_wait_loadcnt 0x1
    gfx.v_mul_lo_u32 v1, 0x168, v2
    gfx.s_wait_alu depctr_sa_sdst(0)
    gfx.s_swappc_b64 s[30:31], s[0:1]
    gfx.v_add_co_u32 v1, vcc_lo, s6, v6
    gfx.s_wait_alu depctr_va_vcc(0)
    gfx.v_add_co_ci_u32<e64> v2, null, s7, v7, vcc_lo
    gfx.global_store_b32 v[1:2], v0, off
    gfx.s_endpgm
    gfx.label ".Lfunc_end1"
    gfx.comment "-- End function"
    gfx.symbol "call.num_vgpr", 8
    gfx.symbol "call.num_agpr", 0
    gfx.symbol "call.numbered_sgpr", 33
    gfx.symbol "call.num_named_barrier", 0
    gfx.symbol "call.private_seg_size", 0
    gfx.symbol "call.uses_vcc", 1
    gfx.symbol "call.uses_flat_scratch", 0
    gfx.symbol "call.has_dyn_sized_stack", 0
    gfx.symbol "call.has_recursion", 0
    gfx.symbol "call.has_indirect_call", 0
  }
  gfx.align 128, 0, 4, 3214868480
  gfx.fill 96, 4, 3214868480
  gfx.comment "@primes"
  gfx.section ".AMDGPU.csdata", "", "progbits" {
    gfx.comment "Function info:"
    gfx.comment "codeLenInByte = 244"
    gfx.comment "TotalNumSgprs: 34"
    gfx.comment "NumVgprs: 6"
    gfx.comment "ScratchSize: 0"
    gfx.comment "MemoryBound: 0"
    gfx.comment "Kernel info:"
    gfx.comment "codeLenInByte = 208"
    gfx.comment "TotalNumSgprs: 35"
    gfx.comment "NumVgprs: 8"
    gfx.comment "ScratchSize: 0"
    gfx.comment "MemoryBound: 0"
    gfx.comment "FloatMode: 240"
    gfx.comment "IeeeMode: 1"
    gfx.comment "LDSByteSize: 0 bytes/workgroup (compile time only)"
    gfx.comment "SGPRBlocks: 0"
    gfx.comment "VGPRBlocks: 0"
    gfx.comment "NumSGPRsForWavesPerEU: 35"
    gfx.comment "NumVGPRsForWavesPerEU: 8"
    gfx.comment "Occupancy: 16"
    gfx.comment "WaveLimiterHint : 0"
    gfx.comment "COMPUTE_PGM_RSRC2:SCRATCH_EN: 0"
    gfx.comment "COMPUTE_PGM_RSRC2:USER_SGPR: 2"
    gfx.comment "COMPUTE_PGM_RSRC2:TRAP_HANDLER: 0"
    gfx.comment "COMPUTE_PGM_RSRC2:TGID_X_EN: 1"
    gfx.comment "COMPUTE_PGM_RSRC2:TGID_Y_EN: 0"
    gfx.comment "COMPUTE_PGM_RSRC2:TGID_Z_EN: 0"
    gfx.comment "COMPUTE_PGM_RSRC2:TIDIG_COMP_CNT: 0"
  }
  gfx.section ".rodata", "a", "progbits" {
    gfx.align 64, 0, 1, 0
    gfx.descriptor "call"
    gfx.align 4, 0, 1, 0
    gfx.label "primes" {elf = {visibility = "hidden", type = "object", binding = "global", size = 32 : i64}}
    gfx.data "i32", 2 {comment = "0x2"}
    gfx.data "i32", 3 {comment = "0x3"}
    gfx.data "i32", 5 {comment = "0x5"}
    gfx.data "i32", 7 {comment = "0x7"}
    gfx.data "i32", 11 {comment = "0xb"}
    gfx.data "i32", 13 {comment = "0xd"}
    gfx.data "i32", 17 {comment = "0x11"}
    gfx.data "i32", 19 {comment = "0x13"}
  }
  gfx.section ".AMDGPU.gpr_maximums", "", "progbits" {
    gfx.symbol "amdgpu.max_num_vgpr", 6
    gfx.symbol "amdgpu.max_num_agpr", 0
    gfx.symbol "amdgpu.max_num_sgpr", 32
    gfx.symbol "amdgpu.max_num_named_barrier", 0
  }
  gfx.section ".note.GNU-stack", "", "progbits" {
  }
}

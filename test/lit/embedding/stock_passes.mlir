// RUN: xdsl-opt %s -p cse,canonicalize,dce | filecheck %s

// CHECK-LABEL: @merged
// CHECK-NEXT:  %a = logical.VAddF32 v0, v1
// CHECK-NEXT:  gfx.ds_store_2addr_b32 v2, %a, %a
gfx.kernel @merged {
  %a = logical.VAddF32 v0, v1 : !gfx.vgpr
  %b = logical.VAddF32 v0, v1 : !gfx.vgpr
  %dead = gfx.v_mul_f32 %a, %b : !gfx.vgpr
  gfx.ds_store_2addr_b32 v2, %a, %b
}

// CHECK-LABEL: @state_changes
// CHECK:       gfx.ds_store_2addr_b32 v2, %exec_a, %exec_b
// CHECK:       gfx.ds_store_2addr_b32 %scc_a, %vcc_a, %vcc_b
// CHECK:       gfx.ds_store_2addr_b32 %scc_b, %named_a, %named_b
gfx.kernel @state_changes {
  %exec_a = gfx.v_mov_b32 1 : !gfx.vgpr
  %saved = gfx.s_and_saveexec_b32 s4 : !gfx.sgpr
  %exec_b = gfx.v_mov_b32 1 : !gfx.vgpr
  gfx.ds_store_2addr_b32 v2, %exec_a, %exec_b
  %first = gfx.s_cselect_b32 1, 2 : !gfx.sgpr
  %sets_scc = gfx.s_add_co_u32 s2, s3 : !gfx.sgpr
  %second = gfx.s_cselect_b32 1, 2 : !gfx.sgpr
  %scc_a = gfx.v_mov_b32 %first : !gfx.vgpr
  %scc_b = gfx.v_mov_b32 %second : !gfx.vgpr
  %vcc_a = gfx.v_div_fmas_f32 v0, v1, v2 : !gfx.vgpr
  %sets_vcc = gfx.v_add_co_u32 vcc_lo, v0, v1 : !gfx.vgpr
  %vcc_b = gfx.v_div_fmas_f32 v0, v1, v2 : !gfx.vgpr
  gfx.ds_store_2addr_b32 %scc_a, %vcc_a, %vcc_b
  %named_a = gfx.v_mov_b32 v5 : !gfx.vgpr
  gfx.v_mov_b32 v5, 0
  %named_b = gfx.v_mov_b32 v5 : !gfx.vgpr
  gfx.ds_store_2addr_b32 %scc_b, %named_a, %named_b
}

// The wait counts the unused load, and the loop reads a new v0 each time round.
// CHECK-LABEL: @kept
// CHECK-NEXT:  %needed = gfx.ds_load_b32 v0
// CHECK-NEXT:  %unused = gfx.ds_load_b32 v0
// CHECK-NEXT:  gfx.s_wait_dscnt 1
// CHECK-NEXT:  %early = gfx.s_getreg_b32
// CHECK-NEXT:  %late = gfx.s_getreg_b32
// CHECK-NEXT:  %before = gfx.v_add_nc_u32 %needed, v0
// CHECK-NEXT:  gfx.label "loop"
// CHECK-NEXT:  %inside = gfx.v_add_nc_u32 %needed, v0
// CHECK-NEXT:  gfx.v_add_nc_u32 v0, %before, %inside
// CHECK-NEXT:  gfx.s_add_co_u32 s0, %early, %late
gfx.kernel @kept {
  %needed = gfx.ds_load_b32 v0 : !gfx.vgpr
  %unused = gfx.ds_load_b32 v0 : !gfx.vgpr
  gfx.s_wait_dscnt 1
  %early = gfx.s_getreg_b32 hwreg(HW_REG_SHADER_CYCLES_LO) : !gfx.sgpr
  %late = gfx.s_getreg_b32 hwreg(HW_REG_SHADER_CYCLES_LO) : !gfx.sgpr
  %before = gfx.v_add_nc_u32 %needed, v0 : !gfx.vgpr
  gfx.label "loop"
  %inside = gfx.v_add_nc_u32 %needed, v0 : !gfx.vgpr
  gfx.v_add_nc_u32 v0, %before, %inside
  gfx.s_add_co_u32 s0, %early, %late
  gfx.s_cbranch_scc1 "loop"
}

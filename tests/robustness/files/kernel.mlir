// out[i] = 3 * i + 7, with a little of everything that IR text has
builtin.module attributes {gfx.target = #gfx.target<"gfx1201">} {
  logical.template @scale(x = vv0, by = vv1) -> (y = vv2) {
    gfx.v_mul_lo_u32 vv2, vv0, vv1
  }
  gfx.kernel @k(out: ptr) attributes {block = [32], lds = 256, launch = {grid = [1], args = ["zeros:i32:32"]}} {
    logical.SLoadB64 vs[0:1], s[0:1], 0
    logical.instantiate @scale(x = v0, by = 3, y = vv0)
    gfx.comment "the bias"
    logical.VAddU32 vv0, vv0, 7 {comment = "a sum"}
    gfx.s_mov_b32 vs2, 2
    gfx.label "again"
    gfx.v_add_f32<e64> vv2, -|vv0|, 0.5 clamp
    logical.SSubU32 vs2, vs2, 1
    logical.SCBranchSCC0 "again"
    logical.VLShiftLeftB32 vv1, 2, v0
    logical.SWaitKmcnt 0
    logical.GlobalStoreB32 vv1, vv0, vs[0:1] offset:0
    logical.SEndpgm
  }
  gfx.section ".rodata", "a", "progbits" {
    gfx.align 4
    gfx.label "table"
    gfx.data "i32", 7, "end-table"
    gfx.fill 2, 4, 0
    gfx.bytes "text\00"
    gfx.label "end"
  }
}

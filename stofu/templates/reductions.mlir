// Reductions over a wave32 whose lanes are all active. Every lane gets the result.
// A butterfly covers each row of 16 lanes, and then the two rows exchange their totals.

logical.template @wave_sum_f32(x: f32 = vv0) -> (y = vv1) attributes {wavefront = 32} {
  logical.VAddF32 vv1, vv0, vv0 row_xmask:1 bound_ctrl:1
  logical.VAddF32 vv1, vv1, vv1 row_xmask:2 bound_ctrl:1
  logical.VAddF32 vv1, vv1, vv1 row_xmask:4 bound_ctrl:1
  logical.VAddF32 vv1, vv1, vv1 row_xmask:8 bound_ctrl:1
  logical.VMovB32 vv2, vv1
  logical.VPermlanex16B32 vv2, vv2, 0, 0
  logical.VAddF32 vv1, vv1, vv2
}

logical.template @wave_max_f32(x: f32 = vv0) -> (y = vv1) attributes {wavefront = 32} {
  logical.VMaxF32 vv1, vv0, vv0 row_xmask:1 bound_ctrl:1
  logical.VMaxF32 vv1, vv1, vv1 row_xmask:2 bound_ctrl:1
  logical.VMaxF32 vv1, vv1, vv1 row_xmask:4 bound_ctrl:1
  logical.VMaxF32 vv1, vv1, vv1 row_xmask:8 bound_ctrl:1
  logical.VMovB32 vv2, vv1
  logical.VPermlanex16B32 vv2, vv2, 0, 0
  logical.VMaxF32 vv1, vv1, vv2
}

logical.template @wave_min_f32(x: f32 = vv0) -> (y = vv1) attributes {wavefront = 32} {
  logical.VMinF32 vv1, vv0, vv0 row_xmask:1 bound_ctrl:1
  logical.VMinF32 vv1, vv1, vv1 row_xmask:2 bound_ctrl:1
  logical.VMinF32 vv1, vv1, vv1 row_xmask:4 bound_ctrl:1
  logical.VMinF32 vv1, vv1, vv1 row_xmask:8 bound_ctrl:1
  logical.VMovB32 vv2, vv1
  logical.VPermlanex16B32 vv2, vv2, 0, 0
  logical.VMinF32 vv1, vv1, vv2
}

logical.template @wave_sum_i32(x = vv0) -> (y = vv1) attributes {wavefront = 32} {
  logical.VAddU32 vv1, vv0, vv0 row_xmask:1 bound_ctrl:1
  logical.VAddU32 vv1, vv1, vv1 row_xmask:2 bound_ctrl:1
  logical.VAddU32 vv1, vv1, vv1 row_xmask:4 bound_ctrl:1
  logical.VAddU32 vv1, vv1, vv1 row_xmask:8 bound_ctrl:1
  logical.VMovB32 vv2, vv1
  logical.VPermlanex16B32 vv2, vv2, 0, 0
  logical.VAddU32 vv1, vv1, vv2
}

logical.template @wave_max_i32(x = vv0) -> (y = vv1) attributes {wavefront = 32} {
  logical.VMaxI32 vv1, vv0, vv0 row_xmask:1 bound_ctrl:1
  logical.VMaxI32 vv1, vv1, vv1 row_xmask:2 bound_ctrl:1
  logical.VMaxI32 vv1, vv1, vv1 row_xmask:4 bound_ctrl:1
  logical.VMaxI32 vv1, vv1, vv1 row_xmask:8 bound_ctrl:1
  logical.VMovB32 vv2, vv1
  logical.VPermlanex16B32 vv2, vv2, 0, 0
  logical.VMaxI32 vv1, vv1, vv2
}

logical.template @wave_min_i32(x = vv0) -> (y = vv1) attributes {wavefront = 32} {
  logical.VMinI32 vv1, vv0, vv0 row_xmask:1 bound_ctrl:1
  logical.VMinI32 vv1, vv1, vv1 row_xmask:2 bound_ctrl:1
  logical.VMinI32 vv1, vv1, vv1 row_xmask:4 bound_ctrl:1
  logical.VMinI32 vv1, vv1, vv1 row_xmask:8 bound_ctrl:1
  logical.VMovB32 vv2, vv1
  logical.VPermlanex16B32 vv2, vv2, 0, 0
  logical.VMinI32 vv1, vv1, vv2
}

// Activations on two f16 values a lane.

logical.template @abs_pk_f16(x: pk_f16 = vv0) -> (y = vv1) {
  logical.VAndB32 vv1, 0x7fff7fff, vv0
}

logical.template @relu_pk_f16(x: pk_f16 = vv0) -> (y = vv1) {
  logical.VMaxPKF16 vv1, 0, vv0
}

logical.template @leaky_relu_pk_f16(x: pk_f16 = vv0, slope: pk_f16 = vv1) -> (y = vv2) {
  logical.VMinPKF16 vv3, 0, vv0
  logical.VMaxPKF16 vv2, 0, vv0
  logical.VFmaPKF16 vv2, vv3, vv1, vv2
}

logical.template @clamp_pk_f16(x: pk_f16 = vv0, low: pk_f16 = vv1, high: pk_f16 = vv2) -> (y = vv3) {
  logical.VMaxPKF16 vv3, vv0, vv1
  logical.VMinPKF16 vv3, vv3, vv2
}

// The rest have no packed instructions, so each half goes through f32.
logical.template @unpack_f16(x: pk_f16 = vv0) -> (low = vv1, high = vv2) {
  logical.VCvtF16toF32 vv1, vv0
  logical.VLShiftRightB32 vv2, 16, vv0
  logical.VCvtF16toF32 vv2, vv2
}

logical.template @exp_pk_f16(x: pk_f16 = vv0) -> (y = vv1) {
  logical.instantiate @unpack_f16(x = vv0, low = vv2, high = vv3)
  logical.instantiate @exp(x = vv2, y = vv4)
  logical.instantiate @exp(x = vv3, y = vv5)
  logical.VCvtPkF32toF16 vv1, vv4, vv5
}

logical.template @sigmoid_pk_f16(x: pk_f16 = vv0) -> (y = vv1) {
  logical.instantiate @unpack_f16(x = vv0, low = vv2, high = vv3)
  logical.instantiate @sigmoid(x = vv2, y = vv4)
  logical.instantiate @sigmoid(x = vv3, y = vv5)
  logical.VCvtPkF32toF16 vv1, vv4, vv5
}

logical.template @silu_pk_f16(x: pk_f16 = vv0) -> (y = vv1) {
  logical.instantiate @unpack_f16(x = vv0, low = vv2, high = vv3)
  logical.instantiate @silu(x = vv2, y = vv4)
  logical.instantiate @silu(x = vv3, y = vv5)
  logical.VCvtPkF32toF16 vv1, vv4, vv5
}

logical.template @tanh_pk_f16(x: pk_f16 = vv0) -> (y = vv1) {
  logical.instantiate @unpack_f16(x = vv0, low = vv2, high = vv3)
  logical.instantiate @tanh(x = vv2, y = vv4)
  logical.instantiate @tanh(x = vv3, y = vv5)
  logical.VCvtPkF32toF16 vv1, vv4, vv5
}

logical.template @gelu_pk_f16(x: pk_f16 = vv0) -> (y = vv1) {
  logical.instantiate @unpack_f16(x = vv0, low = vv2, high = vv3)
  logical.instantiate @gelu(x = vv2, y = vv4)
  logical.instantiate @gelu(x = vv3, y = vv5)
  logical.VCvtPkF32toF16 vv1, vv4, vv5
}

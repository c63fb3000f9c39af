// Activations on one f32 a lane. None touches VCC, SCC or EXEC.

logical.template @abs(x: f32 = vv0) -> (y = vv1) {
  logical.VAndB32 vv1, 0x7fffffff, vv0
}

logical.template @relu(x: f32 = vv0) -> (y = vv1) {
  logical.VMaxF32 vv1, 0, vv0
}

logical.template @leaky_relu(x: f32 = vv0, slope: f32 = vv1) -> (y = vv2) {
  logical.VMinF32 vv3, 0, vv0
  logical.VMaxF32 vv2, 0, vv0
  logical.VFmaF32 vv2, vv3, vv1, vv2
}

logical.template @clamp(x: f32 = vv0, low: f32 = vv1, high: f32 = vv2) -> (y = vv3) {
  logical.VMaxF32 vv3, vv0, vv1
  logical.VMinF32 vv3, vv3, vv2
}

// The hardware's exponential has base 2, so these scale by log2(e).
logical.template @exp(x: f32 = vv0) -> (y = vv1) {
  logical.VMulF32 vv1, 1.44269504, vv0
  logical.VExpF32 vv1, vv1
}

logical.template @sigmoid(x: f32 = vv0) -> (y = vv1) {
  logical.VMulF32 vv1, -1.44269504, vv0
  logical.VExpF32 vv1, vv1
  logical.VAddF32 vv1, 1.0, vv1
  logical.VRcpF32 vv1, vv1
}

logical.template @silu(x: f32 = vv0) -> (y = vv1) {
  logical.instantiate @sigmoid(x = vv0, y = vv1)
  logical.VMulF32 vv1, vv0, vv1
}

// 1 - 2 / (exp(2a) + 1) for a = |x|. That cancels near zero, so it is held between two partial sums of the
// series, a - a^3/3 and a - a^3/3 + 2a^5/15, which are tight just there. From a = 2 they hold [0, 1].
logical.template @tanh(x: f32 = vv0) -> (y = vv1) {
  logical.VAndB32 vv3, 0x7fffffff, vv0
  logical.VMulF32 vv2, 2.88539008, vv3
  logical.VExpF32 vv2, vv2
  logical.VAddF32 vv2, 1.0, vv2
  logical.VRcpF32 vv2, vv2
  logical.VFmaF32 vv2, -2.0, vv2, 1.0
  logical.VMinF32 vv3, 2.0, vv3
  logical.VMulF32 vv4, vv3, vv3
  logical.VMulF32 vv5, vv4, vv3
  logical.VFmacF32 vv3, -0.333333333, vv5
  logical.VMulF32 vv5, 0.133333333, vv5
  logical.VFmaF32 vv4, vv5, vv4, vv3
  logical.VMed3F32 vv3, vv2, vv3, vv4
  logical.VFmacF32 vv3, 0, vv2                // brings back a NaN, which the median dropped
  logical.VMovB32 vv2, 0x7fffffff
  logical.VBfiB32 vv1, vv2, vv3, vv0
}

// The tanh form, written as x * sigmoid(sqrt(8/pi) * (x + 0.044715 x^3)).
logical.template @gelu(x: f32 = vv0) -> (y = vv1) {
  logical.VMulF32 vv2, vv0, vv0
  logical.VMulF32 vv2, 0.0713548163, vv2
  logical.VAddF32 vv2, 1.59576912, vv2
  logical.VMulF32 vv2, vv0, vv2
  logical.instantiate @sigmoid(x = vv2, y = vv1)
  logical.VMulF32 vv1, vv0, vv1
}

logical.template @abs_i32(x = vv0) -> (y = vv1) {
  logical.VSubI32 vv2, 0, vv0
  logical.VMaxI32 vv1, vv0, vv2
}

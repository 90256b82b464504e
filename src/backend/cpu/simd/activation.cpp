// ReLU, GELU and SiLU with dropout, forward and backward.
#include "backend/cpu/simd/column_sums.h"
#include "backend/cpu/simd/dropout.h"
#include "backend/cpu/simd/ops.h"

ONMT_SIMD_BEGIN
namespace {

struct ValueAndSlope {
  Vec value, slope;
};

// The normal distribution's tail is formula 7.1.26 of Abramowitz and Stegun, good to 1e-7.
HWY_INLINE ValueAndSlope gelu(Vec z) {
  const Vec bell = exponential(z * z * splat(-0.5F));
  const Vec t = splat(1) / hn::MulAdd(hn::Abs(z), splat(0.3275911F * 0.70710678F), splat(1));
  Vec series = hn::MulAdd(splat(1.061405429F), t, splat(-1.453152027F));
  series = hn::MulAdd(series, t, splat(1.421413741F));
  series = hn::MulAdd(series, t, splat(-0.284496736F));
  series = hn::MulAdd(series, t, splat(0.254829592F));
  const Vec tail = series * t * bell * splat(0.5F);
  const Vec below = hn::IfThenElse(z < zeros(), tail, splat(1) - tail);
  return {z * below, hn::MulAdd(z * bell, splat(0.39894228F), below)};
}

HWY_INLINE ValueAndSlope silu(Vec z) {
  const Vec sigmoid = splat(1) / (splat(1) + exponential(hn::Min(splat(87), hn::Neg(z))));
  return {z * sigmoid, sigmoid * hn::MulAdd(z, splat(1) - sigmoid, splat(1))};
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
HWY_INLINE ValueAndSlope gelu_tanh(Vec z) {
  const Vec square = z * z;
  const Vec inner = z * hn::MulAdd(square, splat(0.0713548163F), splat(1.59576912F));
  const Vec inner_slope = hn::MulAdd(square, splat(3 * 0.0713548163F), splat(1.59576912F));
  const Vec sigmoid = splat(1) / (splat(1) + exponential(hn::Min(splat(60), hn::Neg(inner))));
  return {z * sigmoid, sigmoid * hn::MulAdd(z * inner_slope, splat(1) - sigmoid, splat(1))};
}

HWY_INLINE ValueAndSlope evaluate(Activation function, Vec z) {
  if (function == Activation::kRelu) {
    return {hn::Max(zeros(), z), hn::IfThenElseZero(z > zeros(), splat(1))};
  }
  if (function == Activation::kGeluTanh) return gelu_tanh(z);
  return function == Activation::kGelu ? gelu(z) : silu(z);
}

// One row of in + bias. `cols` is the width of the output, at which the gate's half starts.
struct BiasedRow {
  const float* in;
  const float* bias;
  int cols;

  HWY_INLINE Vec left(int col) const {
    return load(in + col, cols - col) + load_optional(bias, col, cols);
  }
  HWY_INLINE Vec right(int col) const {
    return load(in + cols + col, cols - col) + load_optional(bias, cols + col, 2 * cols);
  }
};

void relu_backward(const ActivationBackwardArgs& args, Range rows, float* d_bias) {
  const int cols = args.d_out.cols;
  const Vec scale = splat(1 / (1 - args.forward.dropout.rate));
  for (int row = rows.first; row < rows.end; ++row) {
    const float* out = args.forward.out.row<float>(row);
    const float* d_out = args.d_out.row<float>(row);
    float* d_in = args.d_in.row<float>(row);
    for (int col = 0; col < cols; col += kLanes) {
      const Vec gradient = hn::IfThenElseZero(load(out + col, cols - col) > zeros(),
                                              load(d_out + col, cols - col) * scale);
      store(gradient, d_in + col, cols - col);
      add_into(gradient, d_bias + col);
    }
  }
}

void recompute_backward(const ActivationBackwardArgs& args, Range rows, float* d_bias,
                        Scratch& scratch) {
  const ActivationArgs& forward = args.forward;
  const int cols = args.d_out.cols;
  RowMask mask(forward.dropout, cols, scratch);
  for (int row = rows.first; row < rows.end; ++row) {
    const BiasedRow z{forward.in.row<float>(row), optional_row(forward.bias), cols};
    const float* d_out = args.d_out.row<float>(row);
    float* d_in = args.d_in.row<float>(row);
    const KeptValues kept = mask.draw(row, cols);
    for (int col = 0; col < cols; col += kLanes) {
      const ValueAndSlope f = evaluate(forward.function, z.left(col));
      const Vec gradient = kept.apply(load(d_out + col, cols - col), col);
      Vec d_left = gradient * f.slope;
      if (forward.gated) {
        d_left *= z.right(col);
        store(gradient * f.value, d_in + cols + col, cols - col);
        add_into(gradient * f.value, d_bias + cols + col, cols - col);
      }
      store(d_left, d_in + col, cols - col);
      add_into(d_left, d_bias + col, cols - col);
    }
  }
}

}  // namespace

void run(Context& context, const ActivationArgs& args) {
  context.for_ranges(args.out.rows, args.in.cols, [&](Range rows, Scratch& scratch) HWY_ATTR {
    const int cols = args.out.cols;
    const Activation function = args.function;
    const bool gated = args.gated;
    RowMask mask(args.dropout, cols, scratch);
    for (int row = rows.first; row < rows.end; ++row) {
      const BiasedRow z{args.in.row<float>(row), optional_row(args.bias), cols};
      float* out = args.out.row<float>(row);
      const KeptValues kept = mask.draw(row, cols);
      for (int col = 0; col < cols; col += kLanes) {
        Vec value = function == Activation::kLinear ? z.left(col) * splat(args.slope)
                                                    : evaluate(function, z.left(col)).value;
        if (gated) value *= z.right(col);
        store(kept.apply(value, col), out + col, cols - col);
      }
    }
  });
}

void run(Context& context, const ActivationBackwardArgs& args) {
  sum_over_rows(context, args.d_in, {args.d_bias},
                [&](Range rows, const Matrix& sums, Scratch& scratch) HWY_ATTR {
                  if (args.forward.function == Activation::kRelu && !args.forward.gated) {
                    relu_backward(args, rows, sums.row<float>(0));
                  } else {
                    recompute_backward(args, rows, sums.row<float>(0), scratch);
                  }
                });
}

ONMT_SIMD_END

// Bias, activation, gate and dropout in one pass each way.
#include "kernels/column_sums.cuh"
#include "kernels/launchers.h"

namespace onmt::kernels {
namespace {

constexpr float kInverseRootTwo = 0.7071067811865476F;
constexpr float kInverseRootTwoPi = 0.3989422804014327F;

struct Activated {
  Octet value, slope;
};

// The compiler drops the slopes where they are not used.
ONMT_DEVICE Activated activate(Activation function, const Octet& z) {
  Activated result;
  if (function == Activation::kRelu) {
    ONMT_EACH_OF_8(i) {
      result.value[i] = z[i] < 0 ? 0.0F : z[i];  // unlike fmaxf, this passes a NaN on
      result.slope[i] = z[i] > 0 ? 1.0F : 0.0F;
    }
  } else if (function == Activation::kGelu) {
    ONMT_EACH_OF_8(i) {
      const float below = 0.5F + 0.5F * erff(z[i] * kInverseRootTwo);
      const float density = kInverseRootTwoPi * fast_exp2(-0.5F * kLog2E * z[i] * z[i]);
      result.value[i] = z[i] * below;
      result.slope[i] = below + z[i] * density;
    }
  } else if (function == Activation::kGeluTanh) {
    ONMT_EACH_OF_8(i) {  // (1 + tanh(u)) / 2 is the sigmoid of 2u
      const float cubic = 0.0713548163F * z[i] * z[i];
      const float sigmoid = fast_reciprocal(1 + fast_exp2(-kLog2E * z[i] * (1.59576912F + cubic)));
      result.value[i] = z[i] * sigmoid;
      result.slope[i] = sigmoid * (1 + z[i] * (1.59576912F + 3 * cubic) * (1 - sigmoid));
    }
  } else {
    ONMT_EACH_OF_8(i) {
      const float sigmoid = fast_reciprocal(1 + fast_exp2(-kLog2E * z[i]));
      result.value[i] = z[i] * sigmoid;
      result.slope[i] = sigmoid * (1 + z[i] * (1 - sigmoid));
    }
  }
  return result;
}

ONMT_DEVICE Octet product(Octet left, const Octet& right) {
  ONMT_EACH_OF_8(i) left[i] *= right[i];
  return left;
}

template <DType kType>
struct BiasedInput {
  Packed<kType> in, bias;

  ONMT_DEVICE BiasedInput(const ActivationArgs& args, int row, int col, bool wanted)
      : in(fetch<kType>(args.in, row, col, wanted)),
        bias(fetch_optional<kType>(args.bias, 0, col, wanted)) {}
  ONMT_DEVICE Octet sum() const { return unpack(in) + unpack(bias); }
};

// One thread per octet of the result.
template <DType kType>
ONMT_KERNEL(kFlatThreads, 4)
activation_kernel(ActivationArgs args) {
  const auto [row, col] = own_octet(args.out.cols);
  if (row >= args.out.rows) return;
  const BiasedInput<kType> left(args, row, col, true);
  const BiasedInput<kType> right(args, row, args.out.cols + col, args.gated);
  const OctetDropout dropout(args.dropout, row, col);
  Octet out = left.sum();
  if (args.function == Activation::kLinear) {
    ONMT_EACH_OF_8(i) out[i] *= args.slope;
  } else {
    out = activate(args.function, out).value;
  }
  if (args.gated) out = product(out, right.sum());
  store(args.out, row, col, pack<kType>(dropout(out)));
}

// The usual case needs few registers. A thread takes an octet of two rows, to keep more loads in
// flight.
template <DType kType>
ONMT_KERNEL(kFlatThreads, kType == DType::kF32 ? 4 : 6)
relu_kernel(ActivationArgs args) {
  const auto [pair, col] = own_octet(args.out.cols);
  const int row = 2 * pair;
  if (row >= args.out.rows) return;
  const Packed<kType> in[2] = {fetch<kType>(args.in, row, col),
                               fetch<kType>(args.in, row + 1, col)};
  const auto bias = fetch_optional<kType>(args.bias, 0, col);
  const OctetDropout dropout[2] = {{args.dropout, row, col}, {args.dropout, row + 1, col}};
  ONMT_UNROLLED(i, 2) {
    const Octet out = activate(Activation::kRelu, unpack(in[i]) + unpack(bias)).value;
    store(args.out, row + i, col, pack<kType>(dropout[i](out)));
  }
}

// The backward kernels go by strips, since they also sum the bias's gradient.
template <DType kType>
ONMT_KERNEL(Strips::kThreads, 4)
relu_backward_kernel(ActivationBackwardArgs args, Matrix partials) {
  const int col = Strips::col();
  const int rows = col < args.d_out.cols ? args.d_out.rows : 0;
  const float scale = survivor_scale(args.forward.dropout);
  Octet sums;
#pragma unroll 1
  for (int row = 2 * Strips::first_row(); row < rows; row += 2 * Strips::row_step()) {
    Packed<kType> outs[2];
    Packed<kType> d_outs[2];
    ONMT_UNROLLED(r, 2) {
      outs[r] = fetch<kType>(args.forward.out, row + r, col);
      d_outs[r] = fetch<kType>(args.d_out, row + r, col);
    }
    ONMT_UNROLLED(r, 2) {
      const Octet out = unpack(outs[r]);
      Octet gradient = unpack(d_outs[r]);
      ONMT_EACH_OF_8(i) gradient[i] = out[i] > 0 ? gradient[i] * scale : 0.0F;
      store(args.d_in, row + r, col, pack<kType>(gradient));
      sums += gradient;
    }
  }
  if (args.d_bias) Strips::store_partials(sums, partials, 0, args.d_out.cols);
}

template <DType kType>
ONMT_KERNEL(Strips::kThreads, 2)
activation_backward_kernel(ActivationBackwardArgs args, Matrix partials) {
  const ActivationArgs& forward = args.forward;
  const int cols = args.d_out.cols;
  const int col = Strips::col();
  const int rows = col < cols ? args.d_out.rows : 0;
  Octet left_sums;
  Octet right_sums;
#pragma unroll 1
  for (int row = Strips::first_row(); row < rows; row += Strips::row_step()) {
    const auto d_out = fetch<kType>(args.d_out, row, col);
    const BiasedInput<kType> left(forward, row, col, true);
    const BiasedInput<kType> right(forward, row, cols + col, forward.gated);
    Octet gradient = OctetDropout(forward.dropout, row, col)(unpack(d_out));
    const Activated activated = activate(forward.function, left.sum());
    if (forward.gated) {
      const Octet d_right = product(gradient, activated.value);
      store(args.d_in, row, cols + col, pack<kType>(d_right));
      right_sums += d_right;
      gradient = product(gradient, right.sum());
    }
    gradient = product(gradient, activated.slope);
    store(args.d_in, row, col, pack<kType>(gradient));
    left_sums += gradient;
  }
  if (!args.d_bias) return;
  Strips::store_partials(left_sums, partials, 0, cols);
  if (forward.gated) Strips::store_partials(right_sums, partials, cols, cols);
}

bool is_plain_relu(const ActivationArgs& args) {
  return args.function == Activation::kRelu && !args.gated;
}

Matrix partials_of(const ActivationBackwardArgs& args, void* scratch) {
  return float_matrix(scratch, Strips::slabs(args.d_out.rows, args.d_out.cols), args.d_in.cols);
}

}  // namespace

void activation(const ActivationArgs& args, cudaStream_t stream) {
  const Matrix& out = args.out;
  if (is_plain_relu(args)) {
    launch("relu", ONMT_FOR_DTYPE(relu_kernel, out.dtype), thread_per_octet(out.rows / 2, out.cols),
           stream, args);
  } else {
    launch("activation", ONMT_FOR_DTYPE(activation_kernel, out.dtype),
           thread_per_octet(out.rows, out.cols), stream, args);
  }
}

std::size_t scratch_bytes(const ActivationBackwardArgs& args) {
  return partials_of(args, nullptr).elements() * sizeof(float);
}

void activation_backward(const ActivationBackwardArgs& args, void* scratch, cudaStream_t stream) {
  const Matrix partials = partials_of(args, scratch);
  const Geometry geometry = Strips::geometry(args.d_out.rows, args.d_out.cols);
  // The matrix that is not read may have been released already.
  ActivationBackwardArgs used = args;
  if (is_plain_relu(args.forward)) {
    used.forward.in = {};
    launch("relu_backward", ONMT_FOR_DTYPE(relu_backward_kernel, args.d_out.dtype), geometry,
           stream, used, partials);
  } else {
    used.forward.out = {};
    launch("activation_backward", ONMT_FOR_DTYPE(activation_backward_kernel, args.d_out.dtype),
           geometry, stream, used, partials);
  }
  if (args.d_bias) add_partials(partials, partials.cols, {args.d_bias}, stream);
}

}  // namespace onmt::kernels

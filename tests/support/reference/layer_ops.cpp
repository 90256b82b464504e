#include <cmath>
#include <numbers>

#include "onmt/base/error.h"
#include "support/reference/dense.h"
#include "support/reference/reference_backend.h"

namespace onmt::reference {
namespace {

struct ValueAndSlope {
  double value;
  double slope;
};

ValueAndSlope evaluate(Activation function, double z) {
  if (function == Activation::kRelu) return z > 0 ? ValueAndSlope{z, 1} : ValueAndSlope{0, 0};
  if (function == Activation::kGelu) {
    const double below = (1 + std::erf(z / std::numbers::sqrt2)) / 2;
    const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    return {z * below, below + z * density};
  }
  if (function == Activation::kGeluTanh) {
    const double root = std::sqrt(2 / std::numbers::pi);
    const double tanh = std::tanh(root * (z + 0.044715 * z * z * z));
    const double inner_slope = root * (1 + 3 * 0.044715 * z * z);
    return {z * (1 + tanh) / 2, (1 + tanh) / 2 + z * (1 - tanh * tanh) * inner_slope / 2};
  }
  const double sigmoid = 1 / (1 + std::exp(-z));
  return {z * sigmoid, sigmoid * (1 + z * (1 - sigmoid))};
}

Dense preactivations(const ActivationArgs& args) {
  Dense z = load(args.in);
  add_to_rows(args.bias, z);
  return z;
}

}  // namespace

void ReferenceBackend::gemm(const GemmArgs& args) {
  require(args.a.rows % kPadMultiple == 0 && args.b.rows % kPadMultiple == 0,
          "a GEMM's rows are not padded");
  require(!(args.transpose_a && args.transpose_b), "a GEMM transposes both operands");
  const Dense a = load(args.a);
  const Dense b = load(args.b);
  Dense c =
      row_products(args.transpose_a ? transposed(a) : a, args.transpose_b ? b : transposed(b));
  add_to_rows(args.bias, c);
  if (args.relu) {
    for (double& value : c.values) value = value < 0 ? 0 : value;
  }
  if (args.accumulate) {
    add_to(c, args.c);
  } else {
    store(c, args.c);
  }
  add_to(column_sums(a), args.a_column_sums);
  work_.flops += 2.0 * static_cast<double>(a.values.size()) * c.cols;
}

void ReferenceBackend::embed(const EmbedArgs& args) {
  Dense out(args.out.rows, args.out.cols);
  for (int r = 0; r < out.rows; ++r) {
    if (args.ids[r] < 0) continue;
    require(args.ids[r] < args.table.rows, "an id is outside its table");
    const Dense word = load(args.table.row_range(args.ids[r], 1));
    const Dense position = args.position_table
                               ? load(args.position_table.row_range(args.positions[r], 1))
                               : Dense(1, out.cols);
    for (int c = 0; c < out.cols; ++c) out(r, c) = word(0, c) * args.scale + position(0, c);
  }
  apply_dropout(args.dropout, out);
  store(out, args.out);
}

void ReferenceBackend::embed_backward(const EmbedBackwardArgs& args) {
  Dense d_out = load(args.d_out);
  apply_dropout(args.dropout, d_out);
  if (!args.d_table) return;
  Dense d_table(args.d_table.rows, args.d_table.cols);
  for (int place = 0; place < d_out.rows; ++place) {
    const int r = args.rows_by_id[place];
    require(place == 0 || args.ids[args.rows_by_id[place - 1]] <= args.ids[r],
            "rows_by_id is not sorted");
    if (args.ids[r] < 0) continue;
    for (int c = 0; c < d_out.cols; ++c) d_table(args.ids[r], c) += d_out(r, c) * args.scale;
  }
  add_to(d_table, args.d_table);
}

void ReferenceBackend::add_norm(const AddNormArgs& args) {
  const Dense residual = load(args.residual);
  const Dense gain = load(args.gain);
  const Dense bias = load_or_zeros(args.bias, 1, residual.cols);
  Dense sum = load_or_zeros(args.branch, residual.rows, residual.cols);
  if (args.branch) {
    add_to_rows(args.branch_bias, sum);
    apply_dropout(args.dropout, sum);
  }
  Dense out(sum.rows, sum.cols);
  const int width = args.logical_cols;
  for (int r = 0; r < sum.rows; ++r) {
    for (int c = 0; c < sum.cols; ++c) sum(r, c) += residual(r, c);
    double mean = 0;
    for (int c = 0; c < width && args.kind == NormKind::kLayer; ++c) mean += sum(r, c) / width;
    double variance = 0;
    for (int c = 0; c < width; ++c) variance += (sum(r, c) - mean) * (sum(r, c) - mean) / width;
    const double inverse = 1 / std::sqrt(variance + args.epsilon);
    for (int c = 0; c < width; ++c) {
      out(r, c) = (sum(r, c) - mean) * inverse * gain(0, c) + bias(0, c);
    }
    if (args.statistics == nullptr) continue;
    float* statistics = args.statistics + std::ptrdiff_t{2} * r;
    statistics[0] = static_cast<float>(mean);
    statistics[1] = static_cast<float>(inverse);
  }
  store(sum, args.sum);
  store(out, args.out);
}

void ReferenceBackend::add_norm_backward(const AddNormBackwardArgs& args) {
  const Dense d_out = load(args.d_out);
  const Dense sum = load(args.sum);
  const Dense gain = load(args.gain);
  Dense gradient = load_or_zeros(args.d_sum, sum.rows, sum.cols);
  Dense d_gain(1, sum.cols);
  const int width = args.logical_cols;
  for (int r = 0; r < sum.rows; ++r) {
    const float* statistics = args.statistics + std::ptrdiff_t{2} * r;
    const auto normed = [&](int c) { return (sum(r, c) - statistics[0]) * statistics[1]; };
    double mean = 0;
    double mean_along_normed = 0;
    for (int c = 0; c < width; ++c) {
      if (args.kind == NormKind::kLayer) mean += d_out(r, c) * gain(0, c) / width;
      mean_along_normed += d_out(r, c) * gain(0, c) * normed(c) / width;
      d_gain(0, c) += d_out(r, c) * normed(c);
    }
    for (int c = 0; c < width; ++c) {
      gradient(r, c) +=
          statistics[1] * (d_out(r, c) * gain(0, c) - mean - normed(c) * mean_along_normed);
    }
  }
  store(gradient, args.d_residual);
  apply_dropout(args.dropout, gradient);
  store(gradient, args.d_branch);
  add_to(column_sums(gradient), args.d_branch_bias);
  add_to(d_gain, args.d_gain);
  add_to(column_sums(d_out), args.d_bias);
}

void ReferenceBackend::activation(const ActivationArgs& args) {
  const Dense z = preactivations(args);
  Dense out(z.rows, args.gated ? z.cols / 2 : z.cols);
  for (int r = 0; r < out.rows; ++r) {
    for (int c = 0; c < out.cols; ++c) {
      const bool linear = args.function == Activation::kLinear;
      const double value = linear ? args.slope * z(r, c) : evaluate(args.function, z(r, c)).value;
      out(r, c) = value * (args.gated ? z(r, out.cols + c) : 1);
    }
  }
  apply_dropout(args.dropout, out);
  store(out, args.out);
}

void ReferenceBackend::activation_backward(const ActivationBackwardArgs& args) {
  const ActivationArgs& forward = args.forward;
  const bool reads_output = forward.function == Activation::kRelu && !forward.gated;
  const Dense z = reads_output ? load(forward.out) : preactivations(forward);
  Dense d_out = load(args.d_out);
  apply_dropout(forward.dropout, d_out);
  Dense d_in(z.rows, z.cols);
  for (int r = 0; r < d_out.rows; ++r) {
    for (int c = 0; c < d_out.cols; ++c) {
      const ValueAndSlope f = evaluate(forward.function, z(r, c));
      d_in(r, c) = d_out(r, c) * f.slope * (forward.gated ? z(r, d_out.cols + c) : 1);
      if (forward.gated) d_in(r, d_out.cols + c) = d_out(r, c) * f.value;
    }
  }
  store(d_in, args.d_in);
  add_to(column_sums(d_in), args.d_bias);
}

void ReferenceBackend::rotary(const RotaryArgs& args) {
  Dense values = load(args.values);
  const int pairs = args.rotated_dims / 2;
  for (int r = 0; r < values.rows; ++r) {
    for (int head = 0; head < values.cols; head += args.head_stride) {
      for (int i = 0; i < pairs; ++i) {
        const double turn = args.positions[r] * std::pow(args.theta, -2.0 * i / args.rotated_dims);
        const double sine = std::sin(args.inverse ? -turn : turn);
        const int first = head + (args.interleaved ? 2 * i : i);
        const int second = first + (args.interleaved ? 1 : pairs);
        const double x = values(r, first);
        const double y = values(r, second);
        values(r, first) = x * std::cos(turn) - y * sine;
        values(r, second) = x * sine + y * std::cos(turn);
      }
    }
  }
  store(values, args.values);
}

void ReferenceBackend::pool(const PoolArgs& args) {
  const Dense in = load(args.in);
  Dense out(args.layout.sentences, in.cols);
  for (int s = 0; s < out.rows; ++s) {
    const int first = args.layout.offsets[s];
    const int count = args.first_row_only ? 1 : args.layout.offsets[s + 1] - first;
    for (int r = first; r < first + count; ++r) {
      for (int c = 0; c < in.cols; ++c) out(s, c) += in(r, c) / count;
    }
  }
  store(out, args.out.row_range(0, out.rows));
}

}  // namespace onmt::reference

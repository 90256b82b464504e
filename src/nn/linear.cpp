// Linear layers and their LoRA adapters.
#include <vector>

#include "nn/gradient_slots.h"
#include "onmt/nn/ops.h"

namespace onmt {
namespace {

GemmArgs gemm_of(const Pass& pass, const Linear& layer, const Matrix& in, const Matrix& out) {
  return {.a = in,
          .b = pass[layer.weight],
          .c = out,
          .transpose_b = true,
          .bias = pass[layer.bias],
          .b_is_weight = true};
}

// The two GEMMs of a linear layer's backward pass. Making one claims its gradients on the tape.
class LinearGradients {
 public:
  LinearGradients(const Pass& pass, const Linear& layer)
      : pass_(pass),
        weight_(layer.weight),
        d_weight_(claim_gradient(pass, layer.weight)),
        d_bias_(claim_gradient(pass, layer.bias)) {}

  explicit operator bool() const { return static_cast<bool>(d_weight_); }

  void to_parameters(const Matrix& d_out, const Matrix& in) const {
    if (!d_weight_) return;
    pass_.backend.gemm({.a = d_out,
                        .b = in,
                        .c = d_weight_,
                        .transpose_a = true,
                        .accumulate = pass_.tape->adds_to(weight_),
                        .a_column_sums = d_bias_});
  }
  void to_input(const Matrix& d_out, const Matrix& d_in, bool accumulate,
                const Matrix& needed = {}) const {
    pass_.backend.gemm({.a = d_out,
                        .b = pass_[weight_],
                        .c = d_in,
                        .accumulate = accumulate,
                        .b_is_weight = true,
                        .needed = accumulate ? Matrix{} : needed});
  }

 private:
  const Pass& pass_;
  Param weight_;
  Matrix d_weight_, d_bias_;
};

// One use of an adapter: out += scale * dropout(in) A^T B^T.
class AdapterUse {
 public:
  AdapterUse(const Pass& pass, const Adapter& adapter, const Var& in, const Matrix& out)
      : pass_(pass), adapter_(adapter), in_(in.value), down_(pass, {adapter.down}) {
    const int rows = in.matrix().rows;
    if (pass.tape != nullptr) {
      dropout_ = dropout_at(pass, adapter.dropout, adapter.site, {.row_keys = in.row_keys});
    }
    if (dropout_.rate > 0) {
      in_ = pass.tensor(rows, in.matrix().cols);
      pass.backend.combine({.a = in.matrix(), .out = in_.matrix, .dropout = dropout_});
    }
    narrow_ = pass.tensor(rows, pass[adapter.down].rows);
    linear_into(pass, {adapter.down}, in_.matrix, narrow_.matrix);
    scale(narrow_.matrix);
    for (std::size_t i = 0; i < adapter.ups.size(); ++i) {
      linear_into(pass, {adapter.ups[i].weight}, ranks_of(narrow_.matrix, i), outputs_of(out, i),
                  true);
      ups_.emplace_back(pass, Linear{adapter.ups[i].weight});
    }
  }

  explicit operator bool() const { return static_cast<bool>(down_); }

  // Adds to `d_in`, unless that is absent.
  void backward(const Matrix& d_out, const Matrix& d_in) const {
    const Tensor d_narrow = pass_.tensor(d_out.rows, narrow_.matrix.cols);
    for (std::size_t i = 0; i < ups_.size(); ++i) {
      ups_[i].to_parameters(outputs_of(d_out, i), ranks_of(narrow_.matrix, i));
      ups_[i].to_input(outputs_of(d_out, i), ranks_of(d_narrow.matrix, i), false);
    }
    scale(d_narrow.matrix);
    down_.to_parameters(d_narrow.matrix, in_.matrix);
    if (!d_in) return;
    if (dropout_.rate == 0) return down_.to_input(d_narrow.matrix, d_in, true);
    const Tensor d_dropped = pass_.tensor(d_in.rows, d_in.cols);
    down_.to_input(d_narrow.matrix, d_dropped.matrix, false);
    pass_.backend.combine({.a = d_dropped.matrix, .b = d_in, .out = d_in, .dropout = dropout_});
  }

 private:
  void scale(const Matrix& values) const {
    if (adapter_.scale == 1) return;
    pass_.backend.combine({.a = values, .a_weight = adapter_.scale, .out = values});
  }
  Matrix ranks_of(const Matrix& narrow, std::size_t up) const {
    const int rank = pass_[adapter_.ups[up].weight].cols;
    return narrow.col_range(static_cast<int>(up) * rank, rank);
  }
  Matrix outputs_of(const Matrix& out, std::size_t up) const {
    return out.col_range(adapter_.ups[up].first_output, pass_[adapter_.ups[up].weight].rows);
  }

  const Pass& pass_;
  const Adapter& adapter_;
  Dropout dropout_;
  Tensor in_;      // after dropout
  Tensor narrow_;  // scale * in_ A^T
  LinearGradients down_;
  std::vector<LinearGradients> ups_;
};

// Completes `out`, which holds the GEMM of `layer`, and records the backward step of both.
Var finish_linear(const Pass& pass, const Linear& layer, const Var& in, Tensor out) {
  const LinearGradients gradients(pass, layer);
  std::shared_ptr<const AdapterUse> adapter;
  if (const Adapter* found = pass.weights.params.adapter(layer.weight)) {
    adapter = std::make_shared<const AdapterUse>(pass, *found, in, out.matrix);
  }
  Var result = result_of(std::move(out), in, in.gradient, gradients, adapter && *adapter);
  if (!result.gradient) return result;

  const Tensor saved_in = gradients ? in.value : Tensor{in.matrix(), nullptr};
  // The input's gradient is needed only where ReLU's output is positive. ReLU's backward step runs
  // later, so that output is still in memory.
  const Matrix needed = in.from_relu ? in.matrix() : Matrix{};
  pass.tape->record([=, &pass, in_slot = in.gradient, out_slot = result.gradient] {
    const Tensor d_out = take_gradient(out_slot);
    gradients.to_parameters(d_out.matrix, saved_in.matrix);
    const bool already_written = in_slot && *in_slot;
    const Matrix d_in = gradient_in(pass, in_slot, saved_in.matrix);
    if (d_in) gradients.to_input(d_out.matrix, d_in, already_written, needed);
    if (adapter) adapter->backward(d_out.matrix, d_in);
  });
  return result;
}

}  // namespace

void linear_into(const Pass& pass, const Linear& layer, const Matrix& in, const Matrix& out,
                 bool accumulate) {
  GemmArgs args = gemm_of(pass, layer, in, out);
  args.accumulate = accumulate;
  pass.backend.gemm(args);
  if (const Adapter* adapter = pass.weights.params.adapter(layer.weight)) {
    const AdapterUse use(pass, *adapter, {{in, nullptr}}, out);
  }
}

Var linear(const Pass& pass, const Linear& layer, const Var& in) {
  Tensor out = pass.tensor(in.matrix().rows, pass[layer.weight].rows);
  pass.backend.gemm(gemm_of(pass, layer, in.matrix(), out.matrix));
  return finish_linear(pass, layer, in, std::move(out));
}

Var linear_relu(const Pass& pass, const Linear& layer, const Var& in) {
  if (pass.weights.params.adapter(layer.weight) != nullptr) {
    return activate(pass, Activation::kRelu, false, {linear(pass, {layer.weight}, in), layer.bias},
                    {});
  }
  Tensor values = pass.tensor(in.matrix().rows, pass[layer.weight].rows);
  GemmArgs args = gemm_of(pass, layer, in.matrix(), values.matrix);
  args.relu = true;
  pass.backend.gemm(args);
  const Var before = finish_linear(pass, {layer.weight}, in, values);
  return record_activation(pass, {.in = values.matrix, .out = values.matrix}, {before, layer.bias},
                           values);
}

}  // namespace onmt

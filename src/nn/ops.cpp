// Differentiable operations.
#include "onmt/nn/ops.h"

#include <algorithm>
#include <utility>

#include "onmt/base/error.h"

// A backward step captures the Tensors that it reads, and only those: whatever no step holds is
// free for reuse as soon as the forward pass lets go of it.
namespace onmt {
namespace {

Tensor take_gradient(const std::shared_ptr<Tensor>& slot) {
  require(static_cast<bool>(*slot), "a variable was never used, so it has no gradient");
  return std::exchange(*slot, {});
}

void give_gradient(const std::shared_ptr<Tensor>& slot, Tensor gradient) {
  require(!*slot, "a gradient would be overwritten");
  *slot = std::move(gradient);
}

// The gradient of `value`, allocated if this is its first writer.
Matrix gradient_in(const Pass& pass, const std::shared_ptr<Tensor>& slot, const Matrix& value) {
  if (!*slot) *slot = pass.tensor(value.rows, value.cols);
  return slot->matrix;
}

GemmArgs product_of(const Pass& pass, const Linear& layer, const Matrix& in, const Matrix& out) {
  return {.a = in,
          .b = pass[layer.weight],
          .c = out,
          .transpose_b = true,
          .bias = pass[layer.bias],
          .b_is_weight = true};
}

// The backward pass of a linear layer. Making one claims its parameters' gradients on the tape.
class LinearGradients {
 public:
  LinearGradients(const Pass& pass, const Linear& layer)
      : backend_(pass.backend),
        weight_(pass[layer.weight]),
        d_weight_(pass.tape->gradient_of(layer.weight)),
        d_bias_(pass.tape->gradient_of(layer.bias)) {}

  bool needs_input() const { return static_cast<bool>(d_weight_); }

  void to_parameters(const Matrix& d_out, const Matrix& in) const {
    if (!d_weight_) return;
    backend_.gemm({.a = d_out,
                   .b = in,
                   .c = d_weight_,
                   .transpose_a = true,
                   .accumulate = true,
                   .a_column_sums = d_bias_});
  }
  void to_input(const Matrix& d_out, const Matrix& d_in, bool accumulate) const {
    backend_.gemm(
        {.a = d_out, .b = weight_, .c = d_in, .accumulate = accumulate, .b_is_weight = true});
  }

 private:
  Backend& backend_;
  Matrix weight_, d_weight_, d_bias_;
};

void record_linear(const Pass& pass, const Linear& layer, const Var& in, const Var& out) {
  const LinearGradients gradients(pass, layer);
  const Tensor saved_in = gradients.needs_input() ? in.value : Tensor{in.matrix(), nullptr};
  pass.tape->record([=, &pass, in_slot = in.gradient, out_slot = out.gradient] {
    const Tensor d_out = take_gradient(out_slot);
    gradients.to_parameters(d_out.matrix, saved_in.matrix);
    const bool already_written = static_cast<bool>(*in_slot);
    gradients.to_input(d_out.matrix, gradient_in(pass, in_slot, saved_in.matrix), already_written);
  });
}

void record_activation(const Pass& pass, const ActivationArgs& forward, Branch in, const Var& out) {
  const Matrix d_bias = pass.tape->gradient_of(in.bias);
  pass.tape->record([&pass, forward, d_bias, input = std::move(in.values), slot = out.gradient] {
    const Tensor d_out = take_gradient(slot);
    Tensor d_in = forward.gated ? pass.tensor(forward.in.rows, forward.in.cols) : d_out;
    pass.backend.activation_backward(
        {.forward = forward, .d_out = d_out.matrix, .d_in = d_in.matrix, .d_bias = d_bias});
    give_gradient(input.gradient, std::move(d_in));
  });
}

}  // namespace

Dropout dropout_at(const Pass& pass, float rate, std::uint32_t site, const SeqBatch& batch) {
  if (rate == 0) return {};
  constexpr std::uint32_t kSitesPerView = 0x9E3779B9;  // sites are hashes, so any odd step will do
  return {.rate = rate,
          .site = site + pass.view * kSitesPerView,
          .row_keys = batch.row_keys,
          .step = pass.step};
}

Var embed(const Pass& pass, const Embedding& embedding, const SeqBatch& batch,
          const Dropout& dropout) {
  const Matrix table = pass[embedding.table];
  Var out = pass.variable(pass.tensor(batch.layout.rows, table.cols));
  pass.backend.embed({.table = table,
                      .position_table = embedding.positions ? pass[embedding.positions]
                                                            : pass.weights.position_table,
                      .ids = batch.ids,
                      .positions = batch.layout.positions,
                      .scale = embedding.scale,
                      .dropout = dropout,
                      .out = out.matrix()});
  if (pass.tape == nullptr) return out;

  EmbedBackwardArgs args{.ids = batch.ids,
                         .rows_by_id = batch.rows_by_id,
                         .scale = embedding.scale,
                         .dropout = dropout,
                         .d_table = pass.tape->gradient_of(embedding.table)};
  EmbedBackwardArgs positions{.ids = batch.layout.positions,
                              .rows_by_id = batch.rows_by_position,
                              .dropout = dropout,
                              .d_table = pass.tape->gradient_of(embedding.positions)};
  pass.tape->record([&pass, args, positions, out_slot = out.gradient]() mutable {
    const Tensor d_out = take_gradient(out_slot);
    args.d_out = positions.d_out = d_out.matrix;
    if (args.d_table) pass.backend.embed_backward(args);
    if (positions.d_table) pass.backend.embed_backward(positions);
  });
  return out;
}

void linear_into(const Pass& pass, const Linear& layer, const Matrix& in, const Matrix& out,
                 bool accumulate) {
  GemmArgs args = product_of(pass, layer, in, out);
  args.accumulate = accumulate;
  pass.backend.gemm(args);
}

Var linear(const Pass& pass, const Linear& layer, const Var& in) {
  Var out = pass.variable(pass.tensor(in.matrix().rows, pass[layer.weight].rows));
  linear_into(pass, layer, in.matrix(), out.matrix());
  if (pass.tape != nullptr) record_linear(pass, layer, in, out);
  return out;
}

Var linear_relu(const Pass& pass, const Linear& layer, const Var& in) {
  Var out = pass.variable(pass.tensor(in.matrix().rows, pass[layer.weight].rows));
  GemmArgs args = product_of(pass, layer, in.matrix(), out.matrix());
  args.relu = true;
  pass.backend.gemm(args);
  if (pass.tape == nullptr) return out;

  const Var product = pass.variable(out.value);
  record_linear(pass, {layer.weight}, in, product);
  record_activation(pass, {.in = out.matrix(), .out = out.matrix()}, {product, layer.bias}, out);
  return out;
}

Normed add_norm(const Pass& pass, const Norm& norm, const Var& residual, Branch branch,
                const Dropout& dropout) {
  const int rows = residual.matrix().rows;
  const int cols = residual.matrix().cols;
  const Matrix branch_values = branch.values.matrix();
  Normed result{pass.variable(branch_values ? std::move(branch.values.value) : residual.value),
                pass.variable(pass.tensor(rows, cols))};
  const Tensor statistics =
      pass.tape != nullptr ? pass.arena.tensor(rows, 2, DType::kF32) : Tensor{};
  pass.backend.add_norm({.residual = residual.matrix(),
                         .branch = branch_values,
                         .branch_bias = pass[branch.bias],
                         .dropout = dropout,
                         .kind = norm.kind,
                         .logical_cols = norm.logical_cols,
                         .epsilon = norm.epsilon,
                         .gain = pass[norm.gain],
                         .bias = pass[norm.bias],
                         .sum = branch_values,
                         .out = result.out.matrix(),
                         .statistics = statistics.matrix.row<float>(0)});
  if (pass.tape == nullptr) return result;

  AddNormBackwardArgs args{.sum = result.sum.matrix(),
                           .statistics = statistics.matrix.row<float>(0),
                           .dropout = dropout,
                           .kind = norm.kind,
                           .logical_cols = norm.logical_cols,
                           .gain = pass[norm.gain],
                           .d_gain = pass.tape->gradient_of(norm.gain),
                           .d_bias = pass.tape->gradient_of(norm.bias),
                           .d_branch_bias = pass.tape->gradient_of(branch.bias)};
  pass.tape->record([&pass, args, statistics, sum = result.sum, out_slot = result.out.gradient,
                     residual_slot = residual.gradient,
                     branch_slot = branch.values.gradient]() mutable {
    Tensor d_out = take_gradient(out_slot);
    const Tensor d_sum = std::exchange(*sum.gradient, {});
    args.d_out = args.d_residual = d_out.matrix;
    args.d_sum = d_sum.matrix;
    if (branch_slot) args.d_branch = gradient_in(pass, branch_slot, args.sum);
    pass.backend.add_norm_backward(args);
    give_gradient(residual_slot, std::move(d_out));
  });
  return result;
}

Var activate(const Pass& pass, Activation function, bool gated, Branch in, const Dropout& dropout) {
  const Matrix values = in.values.matrix();
  const bool backward_reads_output = function == Activation::kRelu && !gated;
  const bool in_place = backward_reads_output || (!gated && pass.tape == nullptr);
  Var out = pass.variable(in_place ? in.values.value
                                   : pass.tensor(values.rows, values.cols / (gated ? 2 : 1)));
  const ActivationArgs forward{.function = function,
                               .gated = gated,
                               .in = values,
                               .bias = pass[in.bias],
                               .dropout = dropout,
                               .out = out.matrix()};
  pass.backend.activation(forward);
  if (pass.tape != nullptr) record_activation(pass, forward, std::move(in), out);
  return out;
}

Var scale_and_drop(const Pass& pass, Var in, float scale, const Dropout& dropout) {
  if (scale == 1 && dropout.rate == 0) return in;
  const auto apply = [&pass, scale, dropout](const Matrix& values) {
    pass.backend.activation({.function = Activation::kLinear,
                             .in = values,
                             .dropout = dropout,
                             .out = values,
                             .slope = scale});
  };
  apply(in.matrix());
  if (in.gradient) pass.tape->record([apply, slot = in.gradient] { apply(slot->matrix); });
  return in;
}

void rotate(const Pass& pass, const Var& in, RotaryArgs rotation) {
  pass.backend.rotary(rotation);
  if (pass.tape == nullptr) return;
  pass.tape->record([&pass, rotation, slot = in.gradient]() mutable {
    rotation.values = slot->matrix.col_range(0, rotation.values.cols);
    rotation.inverse = true;
    pass.backend.rotary(rotation);
  });
}

Var attend(const Pass& pass, const AttentionInputs& inputs, AttentionArgs args) {
  const int query_cols = args.heads.query_heads * args.heads.stride;
  const int key_cols = args.heads.key_heads * args.heads.stride;
  const int rows = inputs.queries.matrix().rows;
  Var out = pass.variable(pass.tensor(rows, query_cols));
  const Tensor log_sum_exp = pass.tape != nullptr
                                 ? pass.arena.tensor(rows, args.heads.query_heads, DType::kF32)
                                 : Tensor{};
  args.q = inputs.queries.matrix().col_range(0, query_cols);
  args.k = inputs.keys_values.matrix().col_range(inputs.key_column, key_cols);
  args.v = inputs.keys_values.matrix().col_range(inputs.key_column + key_cols, key_cols);
  args.position_bias.relative_table = pass[inputs.relative_table];
  args.position_bias.bucket_table = pass[inputs.bucket_table];
  args.out = out.matrix();
  args.log_sum_exp = log_sum_exp.matrix.row<float>(0);
  pass.backend.attention(args);
  if (pass.tape == nullptr) return out;

  const Matrix d_table = pass.tape->gradient_of(inputs.relative_table);
  const Matrix d_buckets = pass.tape->gradient_of(inputs.bucket_table);
  pass.tape->record([&pass, args, inputs, out, log_sum_exp, d_table, d_buckets] {
    const Tensor d_out = take_gradient(out.gradient);
    const Matrix d_queries = gradient_in(pass, inputs.queries.gradient, inputs.queries.matrix());
    const Matrix d_keys_values =
        gradient_in(pass, inputs.keys_values.gradient, inputs.keys_values.matrix());
    pass.backend.attention_backward(
        {.forward = args,
         .d_out = d_out.matrix,
         .d_q = d_queries.col_range(0, args.q.cols),
         .d_k = d_keys_values.col_range(inputs.key_column, args.k.cols),
         .d_v = d_keys_values.col_range(inputs.key_column + args.k.cols, args.v.cols),
         .d_relative_table = d_table,
         .d_bucket_table = d_buckets});
  });
  return out;
}

void output_loss(const Pass& pass, const Linear& generator, const Var& hidden,
                 OutputLossArgs args) {
  args.hidden = hidden.matrix();
  args.weight = pass[generator.weight];
  args.bias = pass[generator.bias];
  if (pass.tape != nullptr) {
    args.step = pass.step;
    give_gradient(hidden.gradient, pass.tensor(args.hidden.rows, args.hidden.cols));
    args.d_hidden = hidden.gradient->matrix;
    args.d_weight = pass.tape->gradient_of(generator.weight);
    args.d_bias = pass.tape->gradient_of(generator.bias);
  }
  pass.backend.output_loss(args);
}

void twin_loss(const Pass& pass, const Linear& generator, const Var& first, const Var& second,
               TwinLossArgs args) {
  const Matrix& shape = first.matrix();
  const int chunks = ceil_div(shape.rows, pass.backend.info().is_gpu ? 2048 : 256);
  const int chunk_rows = round_up(ceil_div(shape.rows, chunks), kPadMultiple);
  const Tensor logits = pass.tensor(2 * chunk_rows, pass[generator.weight].rows);
  const LinearGradients gradients(pass, generator);
  args.step = pass.step;
  for (int row = 0; row < shape.rows; row += chunk_rows, args.targets += chunk_rows) {
    const int count = std::min(chunk_rows, shape.rows - row);
    args.first = logits.matrix.row_range(0, count);
    args.second = logits.matrix.row_range(chunk_rows, count);
    linear_into(pass, generator, first.matrix().row_range(row, count), args.first);
    linear_into(pass, generator, second.matrix().row_range(row, count), args.second);
    pass.backend.twin_loss(args);
    const auto backward = [&](const Matrix& d_logits, const Var& hidden) {
      gradients.to_parameters(d_logits, hidden.matrix().row_range(row, count));
      gradients.to_input(d_logits, gradient_in(pass, hidden.gradient, shape).row_range(row, count),
                         false);
    };
    backward(args.first, first);
    backward(args.second, second);
  }
}

}  // namespace onmt

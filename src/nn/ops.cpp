#include "onmt/nn/ops.h"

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

}  // namespace

Dropout dropout_at(const Pass& pass, float rate, std::uint32_t site, const SeqBatch& batch) {
  if (rate == 0) return {};
  return {.rate = rate, .site = site, .row_keys = batch.row_keys, .step = pass.step};
}

Var embed(const Pass& pass, const Embedding& embedding, const SeqBatch& batch,
          const Dropout& dropout) {
  const Matrix table = pass[embedding.table];
  Var out = pass.variable(pass.tensor(batch.layout.rows, table.cols));
  pass.backend.embed({.table = table,
                      .position_table = pass.weights.position_table,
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
  pass.tape->record([&pass, args, out_slot = out.gradient]() mutable {
    const Tensor d_out = take_gradient(out_slot);
    args.d_out = d_out.matrix;
    if (args.d_table) pass.backend.embed_backward(args);
  });
  return out;
}

void linear_into(const Pass& pass, const Linear& layer, const Matrix& in, const Matrix& out,
                 bool accumulate) {
  pass.backend.gemm({.a = in,
                     .b = pass[layer.weight],
                     .c = out,
                     .transpose_b = true,
                     .accumulate = accumulate,
                     .bias = pass[layer.bias],
                     .b_is_weight = true});
}

Var linear(const Pass& pass, const Linear& layer, const Var& in) {
  const Matrix weight = pass[layer.weight];
  Var out = pass.variable(pass.tensor(in.matrix().rows, weight.rows));
  linear_into(pass, layer, in.matrix(), out.matrix());
  if (pass.tape == nullptr) return out;

  const Matrix d_weight = pass.tape->gradient_of(layer.weight);
  const Matrix d_bias = pass.tape->gradient_of(layer.bias);
  const Tensor saved_in = d_weight ? in.value : Tensor{in.matrix(), nullptr};
  pass.tape->record([=, &pass, in_slot = in.gradient, out_slot = out.gradient] {
    const Tensor d_out = take_gradient(out_slot);
    if (d_weight) {
      pass.backend.gemm({.a = d_out.matrix,
                         .b = saved_in.matrix,
                         .c = d_weight,
                         .transpose_a = true,
                         .accumulate = true,
                         .a_column_sums = d_bias});
    }
    const bool already_written = static_cast<bool>(*in_slot);
    pass.backend.gemm({.a = d_out.matrix,
                       .b = weight,
                       .c = gradient_in(pass, in_slot, saved_in.matrix),
                       .accumulate = already_written,
                       .b_is_weight = true});
  });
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
  if (pass.tape == nullptr) return out;

  const Matrix d_bias = pass.tape->gradient_of(in.bias);
  pass.tape->record([&pass, forward, d_bias, input = std::move(in.values), slot = out.gradient] {
    const Tensor d_out = take_gradient(slot);
    Tensor d_in = forward.gated ? pass.tensor(forward.in.rows, forward.in.cols) : d_out;
    pass.backend.activation_backward(
        {.forward = forward, .d_out = d_out.matrix, .d_in = d_in.matrix, .d_bias = d_bias});
    give_gradient(input.gradient, std::move(d_in));
  });
  return out;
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
  args.out = out.matrix();
  args.log_sum_exp = log_sum_exp.matrix.row<float>(0);
  pass.backend.attention(args);
  if (pass.tape == nullptr) return out;

  const Matrix d_table = pass.tape->gradient_of(inputs.relative_table);
  pass.tape->record([&pass, args, inputs, out, log_sum_exp, d_table] {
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
         .d_relative_table = d_table});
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

}  // namespace onmt

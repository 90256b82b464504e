// Embeddings, residual norms, activations and attention, with their backward steps.
#include "onmt/nn/ops.h"

#include <utility>
#include <vector>

#include "nn/gradient_slots.h"

namespace onmt {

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
  const Matrix d_table = claim_gradient(pass, embedding.table);
  const Matrix d_positions = claim_gradient(pass, embedding.positions);
  Var out = result_of(pass.tensor(batch.layout.rows, table.cols), {.row_keys = batch.row_keys},
                      d_table, d_positions);
  pass.backend.embed({.table = table,
                      .position_table = embedding.positions ? pass[embedding.positions]
                                                            : pass.weights.position_table,
                      .ids = batch.ids,
                      .positions = batch.layout.positions,
                      .scale = embedding.scale,
                      .dropout = dropout,
                      .out = out.matrix()});
  if (!out.gradient) return out;

  EmbedBackwardArgs args{.ids = batch.ids,
                         .rows_by_id = batch.rows_by_id,
                         .scale = embedding.scale,
                         .dropout = dropout,
                         .d_table = d_table};
  EmbedBackwardArgs positions{.ids = batch.layout.positions,
                              .rows_by_id = batch.rows_by_position,
                              .dropout = dropout,
                              .d_table = d_positions};
  pass.tape->record([&pass, args, positions, out_slot = out.gradient]() mutable {
    const Tensor d_out = take_gradient(out_slot);
    args.d_out = positions.d_out = d_out.matrix;
    if (args.d_table) pass.backend.embed_backward(args);
    if (positions.d_table) pass.backend.embed_backward(positions);
  });
  return out;
}

Normed add_norm(const Pass& pass, const Norm& norm, const Var& residual, Branch branch,
                const Dropout& dropout) {
  const int rows = residual.matrix().rows;
  const int cols = residual.matrix().cols;
  const Matrix branch_values = branch.values.matrix();
  const Matrix d_gain = claim_gradient(pass, norm.gain);
  const Matrix d_bias = claim_gradient(pass, norm.bias);
  const Matrix d_branch_bias = claim_gradient(pass, branch.bias);
  Normed result;
  result.sum = result_of(branch_values ? std::move(branch.values.value) : residual.value, residual,
                         residual.gradient, branch.values.gradient, d_branch_bias);
  result.out = result_of(pass.tensor(rows, cols), residual, result.sum.gradient, d_gain, d_bias);
  const Tensor statistics =
      result.out.gradient ? pass.arena.tensor(rows, 2, DType::kF32) : Tensor{};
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
  if (!result.out.gradient) return result;

  AddNormBackwardArgs args{.sum = result.sum.matrix(),
                           .statistics = statistics.matrix.row<float>(0),
                           .dropout = dropout,
                           .kind = norm.kind,
                           .logical_cols = norm.logical_cols,
                           .gain = pass[norm.gain],
                           .d_gain = d_gain,
                           .d_bias = d_bias,
                           .d_branch_bias = d_branch_bias};
  pass.tape->record([&pass, args, statistics, sum = result.sum, out_slot = result.out.gradient,
                     residual_slot = residual.gradient,
                     branch_slot = branch.values.gradient]() mutable {
    Tensor d_out = take_gradient(out_slot);
    const Tensor d_sum = sum.gradient ? std::exchange(*sum.gradient, {}) : Tensor{};
    args.d_out = args.d_residual = d_out.matrix;
    args.d_sum = d_sum.matrix;
    args.d_branch = gradient_in(pass, branch_slot, args.sum);
    pass.backend.add_norm_backward(args);
    give_gradient(residual_slot, std::move(d_out));
  });
  return result;
}

Var record_activation(const Pass& pass, const ActivationArgs& forward, Branch in, Tensor out) {
  const Matrix d_bias = claim_gradient(pass, in.bias);
  Var result = result_of(std::move(out), in.values, in.values.gradient, d_bias);
  if (!result.gradient) return result;
  result.from_relu = forward.function == Activation::kRelu && !forward.gated;
  pass.tape->record([&pass, forward, d_bias, input = std::move(in.values), slot = result.gradient] {
    const Tensor d_out = take_gradient(slot);
    Tensor d_in = forward.gated ? pass.tensor(forward.in.rows, forward.in.cols) : d_out;
    pass.backend.activation_backward(
        {.forward = forward, .d_out = d_out.matrix, .d_in = d_in.matrix, .d_bias = d_bias});
    give_gradient(input.gradient, std::move(d_in));
  });
  return result;
}

Var activate(const Pass& pass, Activation function, bool gated, Branch in, const Dropout& dropout) {
  const Matrix values = in.values.matrix();
  const bool backward_reads_output = function == Activation::kRelu && !gated;
  const bool in_place = backward_reads_output || (!gated && pass.tape == nullptr);
  Tensor out = in_place ? in.values.value : pass.tensor(values.rows, values.cols / (gated ? 2 : 1));
  const ActivationArgs forward{.function = function,
                               .gated = gated,
                               .in = values,
                               .bias = pass[in.bias],
                               .dropout = dropout,
                               .out = out.matrix};
  pass.backend.activation(forward);
  return record_activation(pass, forward, std::move(in), std::move(out));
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
  if (!in.gradient) return;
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
  const Matrix d_table = claim_gradient(pass, inputs.relative_table);
  const Matrix d_buckets = claim_gradient(pass, inputs.bucket_table);
  Var out = result_of(pass.tensor(rows, query_cols), inputs.queries, inputs.queries.gradient,
                      inputs.keys_values.gradient, d_table, d_buckets);
  const Tensor log_sum_exp =
      out.gradient ? pass.arena.tensor(rows, args.heads.query_heads, DType::kF32) : Tensor{};
  args.q = inputs.queries.matrix().col_range(0, query_cols);
  args.k = inputs.keys_values.matrix().col_range(inputs.key_column, key_cols);
  args.v = inputs.keys_values.matrix().col_range(inputs.key_column + key_cols, key_cols);
  args.position_bias.relative_table = pass[inputs.relative_table];
  args.position_bias.bucket_table = pass[inputs.bucket_table];
  args.out = out.matrix();
  args.log_sum_exp = log_sum_exp.matrix.row<float>(0);
  pass.backend.attention(args);
  if (!out.gradient) return out;

  pass.tape->record([&pass, args, inputs, out, log_sum_exp, d_table, d_buckets] {
    const Tensor d_out = take_gradient(out.gradient);
    // The operation writes all three gradients, so one that nothing needs goes to a temporary.
    std::vector<Tensor> unwanted;
    const auto gradient_of = [&](const Var& input, int first, int cols) {
      if (input.gradient)
        return gradient_in(pass, input.gradient, input.matrix()).col_range(first, cols);
      return unwanted.emplace_back(pass.tensor(input.matrix().rows, cols)).matrix;
    };
    pass.backend.attention_backward(
        {.forward = args,
         .d_out = d_out.matrix,
         .d_q = gradient_of(inputs.queries, 0, args.q.cols),
         .d_k = gradient_of(inputs.keys_values, inputs.key_column, args.k.cols),
         .d_v = gradient_of(inputs.keys_values, inputs.key_column + args.k.cols, args.v.cols),
         .d_relative_table = d_table,
         .d_bucket_table = d_buckets});
  });
  return out;
}

}  // namespace onmt

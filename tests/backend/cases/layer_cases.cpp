#include <algorithm>
#include <numeric>

#include "backend/cases/case_list.h"

namespace onmt::cases {
namespace {

constexpr int kPaddingRows = 3;

struct EmbedSpec {
  const char* name;
  int rows, cols, words;
  Size size = Size::kSmall;
  bool positions = true;
  float dropout = 0;
  bool strided = false;
};

void run_embed(Bench& bench, const EmbedSpec& spec) {
  constexpr int kPositions = 16;
  bench.use_strided_views(spec.strided);
  const int tokens = spec.rows - kPaddingRows;
  std::vector<std::int32_t> ids(spec.rows, -1);
  std::vector<std::int32_t> positions(spec.rows, 0);
  for (int r = 0; r < tokens; ++r) {
    ids[r] = r % 3 == 0 ? spec.words - 1 : bench.below(spec.words);
    positions[r] = bench.below(kPositions);
  }
  std::vector<std::int32_t> order(spec.rows);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return ids[a] < ids[b]; });

  const Shape table = Shape{round_up(spec.words, kPadMultiple), spec.cols}.live(spec.words);
  const Shape rows = Shape{spec.rows, spec.cols}.live(tokens);
  EmbedArgs args{.table = bench.input("table", table),
                 .ids = bench.array("ids", ids),
                 .scale = 2.5F,
                 .dropout = bench.dropout(spec.dropout, spec.rows),
                 .out = bench.output("out", rows)};
  if (spec.positions) {
    args.position_table = bench.input("position_table", {kPositions, spec.cols});
    args.positions = bench.array("positions", positions);
  }
  bench.backend().embed(args);
  bench.backend().embed_backward({bench.input("d_out", rows), args.ids,
                                  bench.array("rows_by_id", order), args.scale, args.dropout,
                                  bench.parameter_gradient("d_table", table)});
}

struct NormSpec {
  const char* name;
  int rows, cols;
  Size size = Size::kSmall;
  NormKind kind = NormKind::kLayer;
  bool branch = true;
  bool biases = true;
  float dropout = 0;
  float offset = 0;  // of the residual, which punishes a variance taken as E[x^2] - E[x]^2
  bool in_place = false;
  bool d_sum = true;
  bool frozen = false;
  bool inference = false;
  bool strided = false;
};

void run_norm_backward(Bench& bench, const NormSpec& spec, const AddNormArgs& forward) {
  const Shape shape = Shape{spec.rows, spec.cols}.live(spec.rows - kPaddingRows);
  AddNormBackwardArgs args{
      .d_out = bench.matrix({"d_out", shape, spec.in_place ? Role::kUpdated : Role::kInput}),
      .sum = spec.branch ? forward.sum : forward.residual,
      .statistics = forward.statistics,
      .dropout = forward.dropout,
      .kind = spec.kind,
      .logical_cols = spec.cols,
      .gain = forward.gain};
  args.d_residual = spec.in_place ? args.d_out : bench.output("d_residual", shape);
  if (spec.d_sum) args.d_sum = bench.input("d_sum", shape);
  if (spec.branch) args.d_branch = bench.output("d_branch", shape);
  if (!spec.frozen) {
    args.d_gain = bench.parameter_gradient("d_gain", shape.vector());
    if (forward.bias) args.d_bias = bench.parameter_gradient("d_bias", shape.vector());
    if (forward.branch_bias) {
      args.d_branch_bias = bench.parameter_gradient("d_branch_bias", shape.vector());
    }
  }
  bench.backend().add_norm_backward(args);
}

void run_norm(Bench& bench, const NormSpec& spec) {
  bench.use_strided_views(spec.strided);
  const Shape shape{spec.rows, spec.cols};
  const auto shifted = [offset = spec.offset](int, int, float value) { return value + offset; };
  AddNormArgs args{.residual = bench.matrix({.name = "residual", .shape = shape, .value = shifted}),
                   .dropout = bench.dropout(spec.dropout, spec.rows),
                   .kind = spec.kind,
                   .logical_cols = spec.cols,
                   .epsilon = 1e-3F,
                   .gain = bench.input("gain", shape.vector(), 2),
                   .out = bench.output("out", shape)};
  if (spec.biases && spec.kind == NormKind::kLayer) args.bias = bench.input("bias", shape.vector());
  if (spec.branch) {
    args.branch = bench.matrix({"branch", shape, spec.in_place ? Role::kUpdated : Role::kInput});
    if (spec.biases) args.branch_bias = bench.input("branch_bias", shape.vector());
    if (!spec.inference) args.sum = spec.in_place ? args.branch : bench.output("sum", shape);
  }
  if (!spec.inference) args.statistics = bench.float_output("statistics", 2 * spec.rows);
  bench.backend().add_norm(args);
  if (!spec.inference) run_norm_backward(bench, spec, args);
}

struct ActivationSpec {
  const char* name;
  Activation function;
  int rows, cols;
  Size size = Size::kSmall;
  bool gated = false;
  bool bias = true;
  float dropout = 0;
  float spread = 3;
  bool in_place = false;
  bool strided = false;
};

void run_activation(Bench& bench, const ActivationSpec& spec) {
  bench.use_strided_views(spec.strided);
  const Shape in{spec.rows, spec.cols, spec.gated ? 2 : 1};
  const Shape out{spec.rows, spec.cols};
  const Role role = spec.in_place ? Role::kUpdated : Role::kInput;
  const auto make_input = [&] {
    return bench.matrix({.name = "in", .shape = in, .role = role, .spread = spec.spread});
  };
  ActivationArgs forward{.function = spec.function,
                         .gated = spec.gated,
                         .in = make_input(),
                         .dropout = bench.dropout(spec.dropout, spec.rows)};
  if (spec.bias) forward.bias = bench.input("bias", in.vector());
  forward.out = spec.in_place ? forward.in : bench.output("out", out);
  forward.slope = 0.375F;
  bench.backend().activation(forward);
  if (spec.function == Activation::kLinear) return;

  if (spec.in_place && spec.function != Activation::kRelu) forward.in = make_input();
  const int tokens = spec.rows - kPaddingRows;
  ActivationBackwardArgs args{forward, bench.matrix({"d_out", out.live(tokens), role})};
  args.d_in = spec.in_place ? args.d_out : bench.output("d_in", in.live(tokens));
  if (spec.bias) args.d_bias = bench.parameter_gradient("d_bias", in.vector());
  bench.backend().activation_backward(args);
}

struct RotarySpec {
  const char* name;
  int heads, head_size, rotated_dims;
  Size size = Size::kSmall;
  int longest = 40;
  bool interleaved = false;
  bool inverse = false;
  bool strided = false;
};

void run_rotary(Bench& bench, const RotarySpec& spec) {
  constexpr int kRows = 24;
  bench.use_strided_views(spec.strided);
  std::vector<std::int32_t> positions(kRows, 0);
  for (int r = 1; r < kRows; ++r) positions[r] = bench.below(spec.longest);
  bench.backend().rotary(
      {bench.matrix({"values", {kRows, spec.head_size, spec.heads}, Role::kUpdated}),
       round_up(spec.head_size, kPadMultiple), spec.rotated_dims, spec.interleaved, 10000,
       bench.array("positions", positions), spec.inverse});
}

struct PoolSpec {
  const char* name;
  std::vector<int> lengths;
  int cols;
  Size size = Size::kSmall;
  bool first_row_only = false;
  bool strided = false;
};

void run_pool(Bench& bench, const PoolSpec& spec) {
  bench.use_strided_views(spec.strided);
  bench.expect_fp32_arithmetic();
  const SeqLayout layout = bench.layout(spec.lengths, kPadMultiple);
  bench.backend().pool({bench.input("in", {layout.rows, spec.cols}), layout, spec.first_row_only,
                        bench.matrix({"out", {layout.sentences, spec.cols}, Role::kOutput, true})});
}

}  // namespace

// clang-format off
CaseList embed_cases() {
  return cases_of<EmbedSpec>(run_embed, {
      {.name = "plain", .rows = 8, .cols = 8, .words = 5, .positions = false},
      {.name = "padded", .rows = 24, .cols = 30, .words = 13},
      {.name = "dropout_strided", .rows = 40, .cols = 50, .words = 21, .dropout = 0.3F, .strided = true},
      {.name = "frequent_words", .rows = 304, .cols = 72, .words = 3, .size = Size::kMedium, .dropout = 0.1F},
      {.name = "wide", .rows = 16, .cols = 2100, .words = 30, .size = Size::kMedium},
      {.name = "many_words", .rows = 1032, .cols = 128, .words = 1001, .size = Size::kLarge, .dropout = 0.1F},
  });
}

CaseList add_norm_cases() {
  return cases_of<NormSpec>(run_norm, {
      {.name = "narrow", .rows = 8, .cols = 8},
      {.name = "padded_dropout", .rows = 24, .cols = 30, .dropout = 0.3F},
      {.name = "no_branch", .rows = 16, .cols = 50, .branch = false, .d_sum = false},
      {.name = "no_branch_offset", .rows = 8, .cols = 61, .branch = false, .offset = 40},
      {.name = "rms", .rows = 16, .cols = 30, .kind = NormKind::kRms, .dropout = 0.1F, .offset = 1},
      {.name = "no_biases", .rows = 8, .cols = 64, .biases = false, .d_sum = false},
      {.name = "in_place", .rows = 16, .cols = 100, .dropout = 0.2F, .in_place = true},
      {.name = "frozen_strided", .rows = 16, .cols = 20, .frozen = true, .strided = true},
      {.name = "inference", .rows = 8, .cols = 44, .inference = true},
      {.name = "many_rows", .rows = 328, .cols = 36, .size = Size::kMedium, .dropout = 0.1F, .strided = true},
      {.name = "width_500", .rows = 16, .cols = 500, .size = Size::kMedium, .dropout = 0.1F, .in_place = true},
      {.name = "width_1024", .rows = 8, .cols = 1024, .size = Size::kMedium, .kind = NormKind::kRms},
      {.name = "width_4090", .rows = 8, .cols = 4090, .size = Size::kMedium, .dropout = 0.1F},
      {.name = "large", .rows = 1032, .cols = 256, .size = Size::kLarge, .dropout = 0.1F},
  });
}

CaseList activation_cases() {
  using enum Activation;
  return cases_of<ActivationSpec>(run_activation, {
      {.name = "relu", .function = kRelu, .rows = 8, .cols = 8, .bias = false},
      {.name = "relu_in_place", .function = kRelu, .rows = 24, .cols = 50, .dropout = 0.3F, .in_place = true},
      {.name = "gelu", .function = kGelu, .rows = 16, .cols = 30, .dropout = 0.1F, .strided = true},
      {.name = "gelu_in_place", .function = kGelu, .rows = 8, .cols = 70, .in_place = true},
      {.name = "gelu_saturated", .function = kGelu, .rows = 8, .cols = 30, .spread = 120},
      {.name = "gelu_tanh", .function = kGeluTanh, .rows = 16, .cols = 30, .dropout = 0.1F},
      {.name = "gelu_tanh_saturated", .function = kGeluTanh, .rows = 8, .cols = 30, .spread = 120},
      {.name = "gated_gelu_tanh", .function = kGeluTanh, .rows = 8, .cols = 70, .gated = true, .bias = false},
      {.name = "linear", .function = kLinear, .rows = 16, .cols = 30, .bias = false, .dropout = 0.2F},
      {.name = "linear_in_place", .function = kLinear, .rows = 8, .cols = 70, .bias = false, .in_place = true},
      {.name = "silu", .function = kSilu, .rows = 16, .cols = 30, .bias = false},
      {.name = "silu_saturated", .function = kSilu, .rows = 8, .cols = 30, .spread = 120},
      {.name = "gated_relu", .function = kRelu, .rows = 8, .cols = 20, .gated = true, .dropout = 0.2F},
      {.name = "gated_gelu", .function = kGelu, .rows = 16, .cols = 30, .gated = true, .dropout = 0.2F, .strided = true},
      {.name = "gated_silu", .function = kSilu, .rows = 8, .cols = 64, .gated = true, .bias = false},
      {.name = "many_rows", .function = kRelu, .rows = 328, .cols = 36, .size = Size::kMedium, .dropout = 0.1F},
      {.name = "wide", .function = kSilu, .rows = 8, .cols = 2100, .size = Size::kMedium, .gated = true, .dropout = 0.1F},
      {.name = "large", .function = kGelu, .rows = 520, .cols = 512, .size = Size::kLarge, .dropout = 0.1F},
  });
}

CaseList rotary_cases() {
  return cases_of<RotarySpec>(run_rotary, {
      {.name = "halves", .heads = 2, .head_size = 8, .rotated_dims = 8},
      {.name = "halves_padded", .heads = 3, .head_size = 10, .rotated_dims = 10, .strided = true},
      {.name = "interleaved", .heads = 3, .head_size = 10, .rotated_dims = 10, .interleaved = true},
      {.name = "partial_inverse", .heads = 2, .head_size = 32, .rotated_dims = 12, .inverse = true},
      {.name = "vectors_and_a_rest", .heads = 2, .head_size = 48, .rotated_dims = 44, .inverse = true},
      {.name = "interleaved_inverse", .heads = 1, .head_size = 64, .rotated_dims = 32, .interleaved = true, .inverse = true},
      {.name = "far", .heads = 4, .head_size = 128, .rotated_dims = 128, .size = Size::kMedium, .longest = 200},
  });
}

CaseList pool_cases() {
  return cases_of<PoolSpec>(run_pool, {
      {.name = "mean", .lengths = {3, 1, 9}, .cols = 30},
      {.name = "first_row", .lengths = {3, 1, 9, 2, 2, 5, 1, 4}, .cols = 16, .first_row_only = true, .strided = true},
      {.name = "long_and_wide", .lengths = {130, 7}, .cols = 384, .size = Size::kMedium, .strided = true},
  });
}
// clang-format on

}  // namespace onmt::cases

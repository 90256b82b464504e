// Cases for GEMMs, conversions, copies and replays.
#include <cstring>

#include "backend/cases/case_list.h"

namespace onmt::cases {
namespace {

enum class Transposed : std::uint8_t { kNeither, kA, kB };

struct GemmSpec {
  const char* name;
  Transposed transposed;
  int m, n, k;
  Size size = Size::kSmall;
  bool accumulate = false;
  bool fp32_result = false;
  bool bias = false;
  bool column_sums = false;
  bool weight = false;
  bool strided = false;
  bool relu = false;
};

void run_gemm(Bench& bench, const GemmSpec& spec) {
  bench.use_strided_views(spec.strided);
  bench.expect_fp32_arithmetic();
  const auto shape = [](int rows, int cols) {
    return Shape{round_up(rows, kPadMultiple), cols}.live(rows);
  };
  GemmArgs args{.transpose_a = spec.transposed == Transposed::kA,
                .transpose_b = spec.transposed == Transposed::kB,
                .accumulate = spec.accumulate,
                .b_is_weight = spec.weight,
                .relu = spec.relu};
  args.a = bench.input("a", args.transpose_a ? shape(spec.k, spec.m) : shape(spec.m, spec.k));
  args.b = bench.input("b", args.transpose_b ? shape(spec.n, spec.k) : shape(spec.k, spec.n));
  args.c = bench.matrix({"c",
                         {round_up(spec.m, kPadMultiple), spec.n},
                         spec.accumulate ? Role::kUpdated : Role::kOutput,
                         spec.fp32_result});
  if (spec.bias) args.bias = bench.input("bias", {1, spec.n});
  if (spec.column_sums) args.a_column_sums = bench.parameter_gradient("column_sums", {1, spec.m});
  bench.backend().gemm(args);
}

// The operands of each GEMM are 16 rows of taller matrices, taken in this order.
void run_several_gemms(Bench& bench, Transposed transposed, const std::vector<int>& order) {
  bench.expect_fp32_arithmetic();
  const int rows = 16 * static_cast<int>(order.size());
  const bool a_turned = transposed == Transposed::kA;
  const bool b_turned = transposed == Transposed::kB;
  const Matrix a = bench.input("a", {rows, b_turned ? 24 : 16});
  const Matrix b = bench.input("b", {rows, 24});
  const Matrix c = bench.output("c", {rows, b_turned ? 16 : 24});
  std::vector<GemmArgs> all;
  for (const int place : order) {
    all.push_back({a.row_range(16 * place, 16), b.row_range(16 * place, 16),
                   c.row_range(16 * place, 16), a_turned, b_turned});
  }
  bench.backend().gemm_each(all);
}

Span span_of(const Matrix& matrix) {
  return {matrix.data, matrix.dtype, matrix.elements()};
}

// A packed copy of a weight must serve any number of rows, and must not outlive the weight.
void run_changing_weight(Bench& bench) {
  const Matrix weight = bench.matrix({"weight", {40, 24}, Role::kUpdated});
  const auto multiply = [&](int rows) {
    bench.backend().gemm({.a = bench.input("a", {rows, 24}),
                          .b = weight,
                          .c = bench.output("c", {rows, 40}),
                          .transpose_b = true,
                          .b_is_weight = true});
  };
  multiply(8);
  multiply(72);
  bench.backend().convert(span_of(bench.input("new_weight", {40, 24})), span_of(weight));
  bench.backend().weights_changed();
  multiply(8);
}

void run_conversions(Bench& bench, int size) {
  bench.expect_fp32_arithmetic();
  const DType own = bench.backend().info().dtype;
  for (const DType source : {DType::kF32, own}) {
    for (const DType target : {DType::kF32, own}) {
      const Matrix from = bench.matrix({"source", {1, size}}, source);
      const Matrix to = bench.matrix({"target", {1, size}, Role::kOutput}, target);
      bench.backend().convert(span_of(from), span_of(to));
    }
  }
}

void run_copies(Bench& bench) {
  Backend& backend = bench.backend();
  std::int32_t* ids = bench.id_output("ids", 9);
  const std::int32_t values[] = {3, 1, 4, 1, 5};
  const Buffer pinned = Buffer::pinned(backend, sizeof(values));
  std::memcpy(pinned.data(), values, sizeof(values));
  backend.zero(ids + 1, 7 * sizeof(std::int32_t));
  backend.upload_async(ids + 2, pinned.data(), sizeof(values));
  backend.synchronize();
}

// A replay must see inputs that changed since it was recorded.
void run_replays(Bench& bench) {
  Backend& backend = bench.backend();
  const GemmArgs args{.a = bench.matrix({"a", {8, 16}, Role::kUpdated}),
                      .b = bench.input("b", {16, 24}),
                      .c = bench.parameter_gradient("c", {8, 24}),
                      .accumulate = true};
  for (int turn = 0; turn < 4; ++turn) {
    backend.convert(span_of(bench.input("next_a", {8, 16})), span_of(args.a));
    backend.replay("product", [&] { backend.gemm(args); });
  }
  backend.synchronize();
  backend.forget_recordings();
}

}  // namespace

CaseList memory_cases() {
  return {{"convert_8", Size::kSmall, [](Bench& bench) { run_conversions(bench, 8); }},
          {"convert_5000", Size::kMedium, [](Bench& bench) { run_conversions(bench, 5000); }},
          {"zero_and_upload", Size::kSmall, run_copies},
          {"replay", Size::kSmall, run_replays}};
}

CaseList gemm_cases() {
  using enum Transposed;
  // clang-format off
  CaseList list = cases_of<GemmSpec>(run_gemm, {
      {.name = "one_tile", .transposed = kNeither, .m = 8, .n = 8, .k = 8},
      {.name = "forward", .transposed = kB, .m = 13, .n = 30, .k = 21},
      {.name = "forward_bias", .transposed = kB, .m = 24, .n = 50, .k = 30, .bias = true, .weight = true},
      {.name = "forward_strided", .transposed = kB, .m = 16, .n = 40, .k = 24, .bias = true, .weight = true, .strided = true},
      {.name = "forward_relu", .transposed = kB, .m = 13, .n = 30, .k = 21, .weight = true, .relu = true},
      {.name = "forward_bias_relu", .transposed = kB, .m = 24, .n = 50, .k = 30, .bias = true, .weight = true, .strided = true, .relu = true},
      {.name = "forward_added", .transposed = kB, .m = 16, .n = 24, .k = 40, .accumulate = true, .bias = true, .weight = true},
      {.name = "forward_fp32", .transposed = kB, .m = 8, .n = 77, .k = 32, .fp32_result = true, .weight = true},
      {.name = "input_gradient", .transposed = kNeither, .m = 21, .n = 30, .k = 50, .weight = true},
      {.name = "input_gradient_added", .transposed = kNeither, .m = 24, .n = 16, .k = 40, .accumulate = true, .weight = true, .strided = true},
      {.name = "weight_gradient", .transposed = kA, .m = 30, .n = 21, .k = 43, .accumulate = true, .fp32_result = true, .column_sums = true},
      {.name = "weight_gradient_strided", .transposed = kA, .m = 16, .n = 24, .k = 8, .accumulate = true, .fp32_result = true, .column_sums = true, .strided = true},
      {.name = "transposed_a_overwrites", .transposed = kA, .m = 16, .n = 24, .k = 40},
      {.name = "forward_wide", .transposed = kB, .m = 72, .n = 530, .k = 100, .size = Size::kMedium, .bias = true, .weight = true},
      {.name = "weight_gradient_tall", .transposed = kA, .m = 264, .n = 24, .k = 600, .size = Size::kMedium, .accumulate = true, .fp32_result = true, .column_sums = true},
      // On an H100, cuBLASLt's first algorithm can drop the end of such a K.
      {.name = "uneven_split", .transposed = kNeither, .m = 8, .n = 16, .k = 584, .size = Size::kMedium},
      {.name = "forward_large", .transposed = kB, .m = 264, .n = 500, .k = 520, .size = Size::kLarge, .bias = true, .weight = true},
      {.name = "input_gradient_large", .transposed = kNeither, .m = 136, .n = 256, .k = 1030, .size = Size::kLarge, .weight = true},
  });
  // clang-format on
  list.push_back({"changing_weight", Size::kSmall, run_changing_weight});
  const auto add_several = [&](const char* name, Transposed transposed,
                               const std::vector<int>& order) {
    list.push_back(
        {name, Size::kSmall, [=](Bench& bench) { run_several_gemms(bench, transposed, order); }});
  };
  add_several("batch", kNeither, {0, 1, 2});
  add_several("batch_transposed_a", kA, {0, 1});
  add_several("batch_transposed_b", kB, {0, 1, 2, 3, 4});
  add_several("several_unevenly_spaced", kB, {0, 1, 3, 2});
  return list;
}

}  // namespace onmt::cases

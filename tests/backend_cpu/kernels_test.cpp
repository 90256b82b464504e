// What the shared cases cannot show: each instruction set, int8, bf16, sparse operands and threads.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "backend/cases/cases.h"
#include "backend/cpu/settings.h"
#include "onmt/backend/cpu.h"

namespace onmt::cpu {
namespace {

// The shared cases run on the processor's best instruction set in tests/backend.
std::unique_ptr<Backend> make_if_superseded(InstructionSet set) {
  return set < best_instruction_set() ? make_backend({2, set}) : nullptr;
}

const bool kBaseline = cases::register_backend(
    {"Baseline", [] { return make_if_superseded(InstructionSet::kBaseline); },
     cases::Size::kMedium});
const bool kAvx2 = best_instruction_set() >
                   InstructionSet::kAvx2&& cases::register_backend(
                       {"Avx2", [] { return make_if_superseded(InstructionSet::kAvx2); }});

// Every way in which this processor can compute in the precision.
std::vector<Settings> variants(Precision precision) {
  std::vector<Settings> all;
  for (const auto set :
       {InstructionSet::kBaseline, InstructionSet::kAvx2, InstructionSet::kAvx512}) {
    if (set > best_instruction_set()) break;
    const bool dot = has_dot_instruction(set, precision);
    if (precision == Precision::kBf16 && set == InstructionSet::kAvx512 && !dot) break;
    all.push_back({3, set, precision});
    if (precision == Precision::kInt8 && dot) all.push_back({3, set, precision, true});
  }
  return all;
}

struct Values {
  Values(int rows, int cols, std::uint32_t seed)
      : rows(rows), cols(cols), data(static_cast<std::size_t>(rows) * cols) {
    std::minstd_rand random(seed);
    for (float& value : data) value = static_cast<float>(random() % 20001) / 10000 - 1;
  }

  Matrix view() { return {data.data(), DType::kF32, rows, cols, cols}; }
  float& at(int row, int col) { return data[static_cast<std::size_t>(row) * cols + col]; }

  Values rounded_to(Precision precision) const {
    Values result = *this;
    if (precision != Precision::kBf16) return result;
    std::vector<std::uint16_t> halves(data.size());
    from_floats(data.data(), halves.data(), DType::kBF16, data.size());
    to_floats(halves.data(), DType::kBF16, result.data.data(), data.size());
    return result;
  }

  int rows, cols;
  std::vector<float> data;
};

struct Product {
  int m, n, k;
  bool transpose_a, transpose_b;
};

// Compares a sample that has every row and every column with sums in double.
void check_product(const Settings& settings, const Product& product, double tolerance) {
  const auto [m, n, k, transpose_a, transpose_b] = product;
  SCOPED_TRACE(::testing::Message()
               << m << " x " << n << " x " << k << ", transposes " << transpose_a << transpose_b
               << ", set " << static_cast<int>(settings.instruction_set));
  Values a = transpose_a ? Values(k, m, 1) : Values(m, k, 1);
  Values b = transpose_b ? Values(n, k, 2) : Values(k, n, 2);
  Values start(m, n, 3);
  Values bias(1, n, 4);
  Values c = start;
  Values sums(1, m, 5);
  Values start_sums = sums;
  make_backend(settings)->gemm({a.view(), b.view(), c.view(), transpose_a, transpose_b, true,
                                transpose_b ? bias.view() : Matrix{},
                                transpose_a ? sums.view() : Matrix{}, !transpose_a});
  Values left = a.rounded_to(settings.precision);
  Values right = b.rounded_to(settings.precision);
  for (int sample = 0; sample < 2 * (m + n); ++sample) {
    const int row = sample % m;
    const int col = (sample + sample / m * 5) % n;
    double expected = start.at(row, col) + (transpose_b ? bias.at(0, col) : 0);
    double column_sum = start_sums.at(0, row);
    for (int i = 0; i < k; ++i) {
      expected += double{transpose_a ? left.at(i, row) : left.at(row, i)} *
                  (transpose_b ? right.at(col, i) : right.at(i, col));
      if (transpose_a) column_sum += a.at(i, row);
    }
    ASSERT_NEAR(c.at(row, col), expected, tolerance * std::sqrt(k)) << row << ", " << col;
    ASSERT_NEAR(sums.at(0, row), column_sum, 1e-5 * std::sqrt(k));
  }
}

// They cross the edges of tiles, depth blocks, tasks and both ways of dividing a weight gradient.
std::vector<Product> awkward_products(bool transpose_a, bool transpose_b) {
  std::vector<Product> products;
  for (const auto [m, n, k] : {std::array{8, 8, 8},
                               {16, 72, 264},
                               {104, 24, 1048},
                               {280, 296, 536},
                               {40, 1096, 40},
                               {16, 8, 6200}}) {
    products.push_back({m, n, k, transpose_a, transpose_b});
  }
  std::minstd_rand random(7);
  const auto size = [&] { return static_cast<int>(random() % 20 + 1) * 8; };
  for (int i = 0; i < 8; ++i)
    products.push_back({size(), size(), size(), transpose_a, transpose_b});
  return products;
}

void check_all_products(Precision precision) {
  for (const Settings& settings : variants(precision)) {
    for (const auto& [transpose_a, transpose_b] :
         {std::pair{false, false}, {true, false}, {false, true}}) {
      for (const Product& product : awkward_products(transpose_a, transpose_b)) {
        check_product(settings, product, 1e-5);
      }
    }
  }
}

TEST(Fp32, ProductsAreRight) {
  check_all_products(Precision::kFp32);
}

TEST(Bf16, ProductsAreThoseOfTheRoundedOperands) {
  check_all_products(Precision::kBf16);
}

TEST(Int8, ProductsAreClose) {
  for (const Settings& settings : variants(Precision::kInt8)) {
    for (const Product& product : awkward_products(false, true))
      check_product(settings, product, 0.025);
  }
}

Values project(const Settings& settings, Values a, Values weight) {
  Values c(a.rows, weight.rows, 1);
  make_backend(settings)->gemm(
      {.a = a.view(), .b = weight.view(), .c = c.view(), .transpose_b = true, .b_is_weight = true});
  return c;
}

// Rows of equal magnitudes in every pattern of signs bring each partial sum to its extreme.
TEST(Int8, NeverSaturates) {
  Values signs(256, 64, 1);
  for (int row = 0; row < signs.rows; ++row) {
    for (int col = 0; col < signs.cols; ++col)
      signs.at(row, col) = (row >> col % 8 & 1) != 0 ? 1 : -1;
  }
  const Values exact = project({}, signs, signs);
  for (const Settings& settings : variants(Precision::kInt8)) {
    const Values result = project(settings, signs, signs);
    for (std::size_t i = 0; i < exact.data.size(); ++i)
      ASSERT_NEAR(result.data[i], exact.data[i], 1.1);
  }
}

TEST(Int8, IsTheSameWithEveryInstructionSet) {
  const Values a(24, 136, 1);
  const Values weight(88, 136, 2);
  const std::vector<Settings> all = variants(Precision::kInt8);
  for (const Settings& settings : all) {
    EXPECT_EQ(project(settings, a, weight).data, project(all[0], a, weight).data);
  }
}

TEST(Products, ApplyReluToTheWholeSum) {
  Values a(16, 536, 1);
  Values weight(88, 536, 2);
  for (const Precision precision : {Precision::kFp32, Precision::kBf16, Precision::kInt8}) {
    for (const Settings& settings : variants(precision)) {
      Values expected = project(settings, a, weight);
      Values c = expected;
      for (float& value : expected.data) value = std::max(value, 0.0F);
      make_backend(settings)->gemm({.a = a.view(),
                                    .b = weight.view(),
                                    .c = c.view(),
                                    .transpose_b = true,
                                    .b_is_weight = true,
                                    .relu = true});
      EXPECT_EQ(c.data, expected.data);
    }
  }
}

// What ReLU leaves: about one value in `one_in`, and some rows and columns without any.
Values mostly_zeros(int rows, int cols, int one_in) {
  Values values(rows, cols, 11);
  std::minstd_rand random(5);
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) {
      const bool kept = row == 3 || (random() % one_in == 0 && row != 5 && col % 50 != 7);
      if (!kept) values.at(row, col) = 0;
    }
  }
  return values;
}

// Rows, the inner width and the model's width. They cross depth blocks, tasks and column groups.
constexpr std::array<int, 3> kFeedForwards[] = {{8, 128, 8}, {200, 296, 104}, {272, 136, 216}};

TEST(Sparse, RowsGiveTheBitsOfTheTiles) {
  for (const Settings& settings : variants(Precision::kFp32)) {
    for (const auto [rows, inner, width] : kFeedForwards) {
      for (const bool forward : {true, false}) {
        Values weight = forward ? Values(width, inner, 2) : Values(inner, width, 2);
        Values bias(1, width, 3);
        const auto multiply = [&, width = width](Values a) {
          Values c(a.rows, width, 4);
          make_backend(settings)->gemm({.a = a.view(),
                                        .b = weight.view(),
                                        .c = c.view(),
                                        .transpose_b = forward,
                                        .accumulate = !forward,
                                        .bias = forward ? bias.view() : Matrix{},
                                        .b_is_weight = true,
                                        .relu = forward});
          c.data.erase(c.data.begin(), c.data.begin() + width);
          return c.data;
        };
        const Values sparse = mostly_zeros(rows, inner, 40);
        Values with_dense_row = sparse;  // which sends all rows through the tiles
        std::fill_n(with_dense_row.data.begin(), inner, 1.0F);
        EXPECT_EQ(multiply(sparse), multiply(with_dense_row)) << rows << " " << forward;
      }
    }
  }
}

TEST(Sparse, WeightGradientsAreRight) {
  for (const Settings& settings : variants(Precision::kFp32)) {
    for (const auto [rows, inner, width] : kFeedForwards) {
      for (const int form : {0, 1, 2, 3}) {
        const bool accumulate = form >= 2;
        Values a = mostly_zeros(rows, inner, 40);
        Values b(rows, width, 2);
        if (form % 2 == 1) std::swap(a, b);
        Values start(a.cols, b.cols, 3), c = start, start_sums(1, a.cols, 4), sums = start_sums;
        make_backend(settings)->gemm({.a = a.view(),
                                      .b = b.view(),
                                      .c = c.view(),
                                      .transpose_a = true,
                                      .accumulate = accumulate,
                                      .a_column_sums = sums.view()});
        for (int sample = 0; sample < 600; ++sample) {
          const int i = sample % a.cols;
          const int j = (sample + sample / a.cols * 5) % b.cols;
          double expected = accumulate ? start.at(i, j) : 0;
          double sum = start_sums.at(0, i);
          for (int row = 0; row < rows; ++row) {
            expected += double{a.at(row, i)} * b.at(row, j);
            sum += a.at(row, i);
          }
          ASSERT_NEAR(c.at(i, j), expected, 1e-4) << rows << " " << form;
          ASSERT_NEAR(sums.at(0, i), sum, 1e-4);
        }
      }
    }
  }
}

TEST(Sparse, OnlyWhatIsNeededIsComputed) {
  for (const Settings& settings : variants(Precision::kFp32)) {
    for (const auto [rows, inner, width] : kFeedForwards) {
      Values a(rows, width, 1), weight(width, inner, 2), whole(rows, inner, 3), part = whole;
      Values needed = mostly_zeros(rows, inner, 40);
      const auto backend = make_backend(settings);
      backend->gemm({.a = a.view(), .b = weight.view(), .c = whole.view(), .b_is_weight = true});
      backend->gemm({.a = a.view(),
                     .b = weight.view(),
                     .c = part.view(),
                     .b_is_weight = true,
                     .needed = needed.view()});
      for (std::size_t i = 0; i < whole.data.size(); ++i) {
        ASSERT_NEAR(part.data[i], needed.data[i] != 0 ? whole.data[i] : 0, 1e-4) << rows;
      }
    }
  }
}

// Rows that repeat the last are computed once, and the few before them by kernels of their own.
TEST(Products, OfARowDoNotChangeWithThePadding) {
  const Values weight(216, 264, 2);
  const Values distinct(16, 264, 1);
  for (const Precision precision : {Precision::kFp32, Precision::kBf16, Precision::kInt8}) {
    for (Settings settings : variants(precision)) {
      settings.threads = 1;
      Values all = project(settings, distinct, weight);
      for (const int live : {0, 1, 2, 4, 7, 9, 14}) {
        Values padded = distinct;
        Values expected = all;
        for (int row = live; row < 15; ++row) {
          std::copy_n(&padded.at(15, 0), padded.cols, &padded.at(row, 0));
          std::copy_n(&all.at(15, 0), all.cols, &expected.at(row, 0));
        }
        EXPECT_EQ(project(settings, padded, weight).data, expected.data) << live;
      }
    }
  }
}

TEST(Int8, EmbeddingsAreCloseToTheTable) {
  Values table(88, 40, 2);
  const std::vector<std::int32_t> ids = {0, 7, 15, 16, 63, 64, 87, 3};
  for (const Settings& settings : variants(Precision::kInt8)) {
    Values out(8, table.cols, 1);
    make_backend(settings)->embed({.table = table.view(), .ids = ids.data(), .out = out.view()});
    for (int row = 0; row < out.rows; ++row) {
      for (int col = 0; col < out.cols; ++col) {
        // Half a step, where four values of up to 1 share 126 steps.
        ASSERT_NEAR(out.at(row, col), table.at(ids[row], col), 0.016);
      }
    }
  }
}

TEST(Products, OfARowDependOnNoOtherRow) {
  const Values weight(88, 520, 2);
  const Values few(8, 520, 1);
  Values many(200, 520, 1);
  many.at(100, 0) = 1e6;
  for (const Precision precision : {Precision::kFp32, Precision::kInt8}) {
    Values result = project({3, best_instruction_set(), precision}, many, weight);
    result.data.resize(std::size_t{8} * weight.rows);
    EXPECT_EQ(result.data, project({1, best_instruction_set(), precision}, few, weight).data);
  }
}

// Top-k looks only at logits above a bar, which banning the best must lower.
TEST(TopK, LooksBeyondBannedFavourites) {
  constexpr int kBest = 4;
  for (const Settings& settings : variants(Precision::kFp32)) {
    for (const int bans : {0, 1, 5, 11, 70}) {
      Values logits(8, 1000, 3);
      std::vector<std::int32_t> offsets{0}, banned, expected;
      for (int row = 0; row < logits.rows; ++row) {
        std::vector<std::int32_t> order(logits.cols);
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(),
                         [&](int a, int b) { return logits.at(row, a) > logits.at(row, b); });
        banned.insert(banned.end(), order.begin(), order.begin() + bans);
        expected.insert(expected.end(), order.begin() + bans, order.begin() + bans + kBest);
        offsets.push_back(offsets.back() + bans);
      }
      std::vector<std::int32_t> ids(expected.size());
      std::vector<float> log_probs(ids.size());
      const TokenScores scores{.logits = logits.view(),
                               .classes = logits.cols,
                               .ban_offsets = offsets.data(),
                               .banned_ids = banned.data()};
      make_backend(settings)->top_k({scores, kBest, ids.data(), log_probs.data()});
      EXPECT_EQ(ids, expected) << bans;
    }
  }
}

// The gradients of an output layer with several chunks of rows and blocks of classes, and of a
// layer below it.
std::vector<float> gradients(Backend& backend) {
  constexpr int kRows = 616;
  constexpr int kClasses = 536;
  Values hidden(kRows, 24, 1), weight(kClasses, 24, 2), d_hidden = hidden, d_weight = weight;
  Values d_bias(1, kClasses, 3), d_below(24, 24, 4), d_gain(1, 24, 5), gain = d_gain,
                                                                       statistics(kRows, 2, 6);
  std::vector<std::int32_t> targets(kRows);
  for (int row = 0; row < kRows; ++row) targets[row] = row % (kClasses + 1) - 1;
  const StepInputs step;
  const OptimizerState state;
  backend.weights_changed();
  backend.output_loss({.hidden = hidden.view(),
                       .weight = weight.view(),
                       .classes = kClasses,
                       .targets = targets.data(),
                       .smoothing = 0.1F,
                       .step = &step,
                       .state = &state,
                       .d_hidden = d_hidden.view(),
                       .d_weight = d_weight.view(),
                       .d_bias = d_bias.view()});
  backend.add_norm_backward({.d_out = d_hidden.view(),
                             .sum = hidden.view(),
                             .statistics = statistics.data.data(),
                             .logical_cols = 24,
                             .gain = gain.view(),
                             .d_residual = d_hidden.view(),
                             .d_gain = d_gain.view()});
  backend.gemm(
      {.a = d_hidden.view(), .b = hidden.view(), .c = d_below.view(), .transpose_a = true});
  std::vector<float> all;
  for (const Values* part : {&d_hidden, &d_weight, &d_bias, &d_gain, &d_below}) {
    all.insert(all.end(), part->data.begin(), part->data.end());
  }
  return all;
}

TEST(Threads, GiveTheSameBitsEveryTimeAndStopAllocating) {
  const auto backend = make_cpu_backend(4);
  const std::vector<float> first = gradients(*backend);
  const std::size_t allocated = backend->memory_use().allocated;
  for (int repeat = 0; repeat < 30; ++repeat) ASSERT_EQ(gradients(*backend), first);
  // A thread that found no task at first takes its scratch later.
  EXPECT_LE(backend->memory_use().peak, allocated + (3 << 19));
}

TEST(Bf16, GradientsFollowFp32) {
  const std::vector<float> expected = gradients(*make_cpu_backend(1));
  for (const Settings& settings : variants(Precision::kBf16)) {
    const std::vector<float> result = gradients(*make_backend(settings));
    for (std::size_t i = 0; i < expected.size(); ++i) {
      ASSERT_NEAR(result[i], expected[i], 0.15 + 0.02 * std::abs(expected[i])) << i;
    }
  }
}

}  // namespace
}  // namespace onmt::cpu

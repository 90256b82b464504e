// How often the decoding kernels read their large inputs, counted on the virtual GPU.
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "kernels/launchers.h"
#include "kernels/traffic.h"

namespace onmt::budget {
namespace {

struct HalfMatrix {
  HalfMatrix(int rows, int cols) : values(static_cast<std::size_t>(rows) * cols) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const float value = 4 * std::sin(static_cast<float>(i));
      from_floats(&value, &values[i], DType::kF16, 1);
    }
    view = {values.data(), DType::kF16, rows, cols, cols};
  }

  std::vector<std::uint16_t> values;
  Matrix view;
};

TEST(DecodingReads, ASourcesKeysAndValuesAreReadOncePerSentenceAndStep) {
  constexpr int kHeads = 2;
  constexpr int kCols = kHeads * 64;
  const std::vector<std::int32_t> lengths = {7, 56, 17};
  const HalfMatrix memory(80, 2 * kCols);
  for (const int beams : {1, 4, 5, 12}) {
    const int rows = round_up(3 * beams, kPadMultiple);
    std::vector<std::int32_t> firsts;
    std::vector<std::int32_t> counts;
    for (int sentence = 0, first = 0; sentence < 3; first += lengths[sentence++]) {
      firsts.insert(firsts.end(), beams, first);
      counts.insert(counts.end(), beams, lengths[sentence]);
    }
    firsts.resize(rows);
    counts.resize(rows);
    const HalfMatrix queries(rows, kCols);
    const HalfMatrix out(rows, kCols);
    const double passes = passes_over(memory.view, [&] {
      kernels::cached_attention({.q = queries.view,
                                 .k = memory.view.col_range(0, kCols),
                                 .v = memory.view.col_range(kCols, kCols),
                                 .heads = {kHeads, kHeads, 64, 0.125F},
                                 .key_counts = counts.data(),
                                 .first_keys = firsts.data(),
                                 .out = out.view,
                                 .rows_per_source = beams},
                                nullptr);
    });
    // A lone beam's spare lanes fetch its last key again, in the same instruction.
    EXPECT_NEAR(passes, 1, beams == 1 ? 0.11 : 0) << beams << " beams";
  }
}

// The softmax's denominator, the total mass, two histograms, and the draw.
TEST(DecodingReads, SamplingMakesFivePassesOverARow) {
  const HalfMatrix logits(1, 8000);
  const float uniform = 0.5F;
  std::int32_t id = -1;
  float log_prob = 0;
  const double passes = passes_over(logits.view, [&] {
    kernels::sample({{logits.view, 8000}, 1, 50, 0.9F, &uniform, &id, &log_prob}, nullptr);
  });
  EXPECT_GE(id, 0);
  EXPECT_NEAR(passes, 5.25, 0.1);  // each thread also reads its best octet again
}

}  // namespace
}  // namespace onmt::budget

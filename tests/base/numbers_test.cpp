#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "onmt/base/dtype.h"
#include "onmt/base/philox.h"
#include "onmt/base/random.h"

namespace onmt {
namespace {

// Known answers of the Random123 library.
TEST(Philox, MatchesThePublishedVectors) {
  EXPECT_THAT(philox({{0, 0, 0, 0}}, 0).word,
              ::testing::ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0x299f31d0a4093822).word,
              ::testing::ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Random, ShufflesUniformly) {
  std::array<int, 3> times_first{};
  for (int trial = 0; trial < 3000; ++trial) {
    std::array<int, 3> items = {0, 1, 2};
    Random(1, "test", trial).shuffle<int>(items);
    ++times_first[items[0]];
  }
  for (const int count : times_first) EXPECT_NEAR(count, 1000, 100);
}

TEST(DType, EveryHalfSurvivesAndMidpointsRoundToEven) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    const std::uint16_t largest = dtype == DType::kF16 ? 0x7BFF : 0x7F7F;
    for (std::uint16_t bits = 0; bits < largest; ++bits) {
      const std::array<std::uint16_t, 2> pair = {bits, static_cast<std::uint16_t>(bits + 1)};
      std::array<float, 2> values{};
      to_floats(pair.data(), dtype, values.data(), 2);
      values[1] = static_cast<float>((double{values[0]} + values[1]) / 2);
      std::array<std::uint16_t, 2> back{};
      from_floats(values.data(), back.data(), dtype, 2);
      ASSERT_EQ(back[0], bits);
      ASSERT_EQ(back[1], pair[bits % 2]);
    }
  }
}

TEST(DType, HalfHasItsKnownLimits) {
  const std::array<std::uint16_t, 4> bits = {0x3C00, 0xFBFF, 0x0001, 0x7C00};
  std::array<float, 4> values{};
  to_floats(bits.data(), DType::kF16, values.data(), 4);
  EXPECT_THAT(values, ::testing::ElementsAre(1.0F, -65504.0F, 0x1p-24F, INFINITY));
}

}  // namespace
}  // namespace onmt

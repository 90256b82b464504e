// Vectorised dropout masks.
#pragma once

#include "backend/cpu/simd/vector.h"
#include "onmt/backend/dropout.h"

ONMT_SIMD_BEGIN

// What dropout does to the row that was last drawn. Copy it, so that it stays in registers.
struct KeptValues {
  const std::uint16_t* bits;  // null without dropout
  float scale;
  std::int32_t threshold;

  HWY_INLINE Vec apply(Vec values, int col) const {
    if (bits == nullptr) return values;
    const hn::Rebind<std::uint16_t, hn::ScalableTag<float>> halves;
    const IntVec random = hn::PromoteTo(kInts, hn::LoadU(halves, bits + col));
    return hn::IfThenZeroElse(hn::RebindMask(kFloats, random < hn::Set(kInts, threshold)),
                              values * splat(scale));
  }
};

// Draws the dropout mask of one row at a time.
class RowMask {
 public:
  RowMask(const Dropout& dropout, int max_cols, Scratch& scratch);

  bool active() const { return bits_ != nullptr; }

  KeptValues draw(int row, int cols, std::uint32_t first_group = 0) {
    if (active()) draw_bits(dropout_.row_keys[row], cols, first_group);
    return {bits_, scale_, static_cast<std::int32_t>(dropout_threshold(dropout_.rate))};
  }

 private:
  // Independent Philox chains hide the latency of the multiplier. Each has a block per two lanes.
  static constexpr int kPhiloxChains = 2;
  static constexpr int kBlocksPerChain = kLanes / 2;
  static constexpr int kColsPerDraw = kPhiloxChains * kBlocksPerChain * 8;

  void draw_bits(std::uint32_t row_key, int cols, std::uint32_t first_group);

  Dropout dropout_;
  float scale_;
  std::uint16_t* bits_ = nullptr;
  std::uint64_t* round_keys_ = nullptr;  // [kPhiloxRounds, 2] vectors
};

ONMT_SIMD_END

// Vectorised dropout masks.
#pragma once

#include "backend/cpu/simd/vector.h"
#include "onmt/backend/dropout.h"

ONMT_SIMD_BEGIN

// The dropout mask of one row at a time.
class RowMask {
 public:
  RowMask(const Dropout& dropout, int max_cols, Scratch& scratch)
      : dropout_(dropout),
        scale_(1 / (1 - dropout.rate)),
        threshold_(static_cast<std::int32_t>(dropout_threshold(dropout.rate))),
        bits_(dropout.rate > 0 ? scratch.take<std::uint16_t>(round_up(max_cols, kColsPerDraw))
                               : nullptr) {}

  bool active() const { return bits_ != nullptr; }

  void draw(int row, int cols, std::uint32_t first_group = 0) {
    if (active()) draw_bits(dropout_.row_keys[row], cols, first_group);
  }

  HWY_INLINE Vec apply(Vec values, int col) const {
    if (!active()) return values;
    const hn::Rebind<std::uint16_t, hn::ScalableTag<float>> halves;
    const IntVec bits = hn::PromoteTo(kInts, hn::LoadU(halves, bits_ + col));
    return hn::IfThenZeroElse(hn::RebindMask(kFloats, bits < hn::Set(kInts, threshold_)),
                              values * splat(scale_));
  }

 private:
  // Independent Philox chains hide the latency of the multiplier. Each has a block per two lanes.
  static constexpr int kChains = 2;
  static constexpr int kBlocksPerChain = kLanes / 2;
  static constexpr int kColsPerDraw = kChains * kBlocksPerChain * 8;

  void draw_bits(std::uint32_t row_key, int cols, std::uint32_t first_group);

  const Dropout& dropout_;
  float scale_;
  std::int32_t threshold_;
  std::uint16_t* bits_;
};

ONMT_SIMD_END

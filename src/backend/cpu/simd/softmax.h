// Row maxima and sums of exponentials.
#pragma once

#include "backend/cpu/simd/vector.h"

// Passes over the first `count` values of a row, for any count. The row's memory must extend to the
// next multiple of 8.
ONMT_SIMD_BEGIN

HWY_INLINE Vec load_tail(const float* from, int count, float others) {
  return keep_first(load(from, round_up(count, kPadMultiple)), count, splat(others));
}

// The vectors that a pass takes at a time, so that none waits for the one before it.
inline constexpr int kChains = 4;

// The largest value that each lane of each chain meets, or minus infinity.
HWY_INLINE void lane_maxima(const float* row, int count, Vec (&max)[kChains]) {
  ONMT_UNROLL for (Vec& each : max) each = splat(-kInfinity);
  int col = 0;
  for (; col + kChains * kLanes <= count; col += kChains * kLanes) {
    ONMT_UNROLL for (int i = 0; i < kChains; ++i) max[i] =
        hn::Max(max[i], load(row + col + i * kLanes));
  }
  for (; col < count; col += kLanes) {
    max[0] = hn::Max(max[0], load_tail(row + col, count - col, -kInfinity));
  }
}

HWY_INLINE float max_of(const Vec (&max)[kChains]) {
  return max_of(hn::Max(hn::Max(max[0], max[1]), hn::Max(max[2], max[3])));
}

HWY_INLINE float row_max(const float* row, int count) {
  Vec max[kChains];
  lane_maxima(row, count, max);
  return max_of(max);
}

// Returns the sum of exp(scale * (x - max)). With `out`, which must have room for whole vectors
// and may be `row`, also stores the terms, followed by zeros to the end of the last vector. As many
// values of `upcoming` are fetched meanwhile.
HWY_INLINE float sum_exponentials(const float* row, int count, float max, float scale,
                                  float* out = nullptr, const float* upcoming = nullptr) {
  const Vec factor = splat(scale * kLog2E);
  Vec sum = zeros();
  int col = 0;
  for (; col + kChains * kLanes <= count; col += kChains * kLanes) {
    Vec terms[kChains];
    ONMT_UNROLL for (int i = 0; i < kChains; ++i) {
      terms[i] = (load(row + col + i * kLanes) - splat(max)) * factor;
    }
    if (upcoming != nullptr) {
      ONMT_UNROLL for (int i = 0; i < kChains * kLanes; i += kLineFloats)
          __builtin_prefetch(upcoming + col + i, 0, 2);
    }
    powers_of_two(terms);
    if (out != nullptr) {
      ONMT_UNROLL for (int i = 0; i < kChains; ++i) store(terms[i], out + col + i * kLanes);
    }
    sum += (terms[0] + terms[1]) + (terms[2] + terms[3]);
  }
  for (; col < count; col += kLanes) {
    Vec terms[] = {(load_tail(row + col, count - col, -kInfinity) - splat(max)) * factor};
    powers_of_two(terms);
    if (out != nullptr) store(terms[0], out + col);
    sum += terms[0];
  }
  return sum_of(sum);
}

ONMT_SIMD_END

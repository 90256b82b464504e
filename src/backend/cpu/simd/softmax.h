// Row maxima and sums of exponentials.
#pragma once

#include "backend/cpu/simd/vector.h"

// Passes over the first `count` values of a row, for any count. The row's memory must extend to the
// next multiple of 8.
ONMT_SIMD_BEGIN

HWY_INLINE Vec load_tail(const float* from, int count, float others) {
  return keep_first(load(from, round_up(count, kPadMultiple)), count, splat(others));
}

HWY_INLINE float row_max(const float* row, int count) {
  Vec even = splat(-kInfinity);
  Vec odd = even;
  int col = 0;
  for (; col + 2 * kLanes <= count; col += 2 * kLanes) {
    even = hn::Max(even, load(row + col));
    odd = hn::Max(odd, load(row + col + kLanes));
  }
  for (; col < count; col += kLanes) {
    even = hn::Max(even, load_tail(row + col, count - col, -kInfinity));
  }
  return max_of(hn::Max(even, odd));
}

// Returns the sum of exp(scale * (x - max)). With `out`, which must have room for whole vectors,
// also stores the terms, followed by zeros to the end of the last vector.
HWY_INLINE float sum_exponentials(const float* row, int count, float max, float scale,
                                  float* out = nullptr) {
  Vec sum = zeros();
  const auto add = [&](Vec values, int col) HWY_ATTR {
    const Vec terms = exponential((values - splat(max)) * splat(scale));
    if (out != nullptr) store(terms, out + col);
    sum += terms;
  };
  int col = 0;
  for (; col + kLanes <= count; col += kLanes) add(load(row + col), col);
  if (col < count) add(load_tail(row + col, count - col, -kInfinity), col);
  return sum_of(sum);
}

ONMT_SIMD_END

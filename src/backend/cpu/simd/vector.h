// The vector types and helpers that all CPU kernels use.
#pragma once

// Every file of this folder is compiled once per instruction set, inside a namespace named after
// it. Only code between ONMT_SIMD_BEGIN and ONMT_SIMD_END may use those instructions.
#ifdef ONMT_SIMD_TARGET
#define HWY_BASELINE_TARGETS ONMT_SIMD_TARGET
#elif defined(__x86_64__)
#define HWY_BASELINE_TARGETS HWY_AVX2  // for tools that read one file alone
#endif
#define HWY_COMPILE_ONLY_STATIC
#include <hwy/highway.h>
// It must follow highway.h.
#include <hwy/contrib/math/math-inl.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "backend/cpu/context.h"

#define ONMT_SIMD_BEGIN   \
  HWY_BEFORE_NAMESPACE(); \
  namespace onmt::cpu::HWY_NAMESPACE {
#define ONMT_SIMD_END \
  }                   \
  HWY_AFTER_NAMESPACE();
#define ONMT_UNROLL _Pragma("GCC unroll 16")

ONMT_SIMD_BEGIN

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<std::int32_t> kInts;
inline constexpr hn::ScalableTag<std::uint32_t> kWords;
inline constexpr int kLanes = HWY_LANES(float);
inline constexpr std::size_t kLineBytes = 64;  // of the cache
inline constexpr int kLineFloats = kLineBytes / sizeof(float);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
using Vec = hn::Vec<hn::ScalableTag<float>>;
using IntVec = hn::Vec<hn::ScalableTag<std::int32_t>>;
static_assert(kLanes == 4 || kLanes == 8 || kLanes == 16);

HWY_INLINE Vec splat(float value) {
  return hn::Set(kFloats, value);
}

HWY_INLINE Vec zeros() {
  return hn::Zero(kFloats);
}

// Access to a row that has `left` values left, which is a multiple of 8: only vectors wider than
// that can overhang. Lanes past the end read as zero and are not written.
HWY_INLINE Vec load(const float* from, int left = kLanes) {
  if (kLanes <= kPadMultiple || HWY_LIKELY(left >= kLanes)) return hn::LoadU(kFloats, from);
  return hn::MaskedLoad(hn::FirstN(kFloats, kPadMultiple), kFloats, from);
}

HWY_INLINE void store(Vec value, float* to, int left = kLanes) {
  if (kLanes <= kPadMultiple || HWY_LIKELY(left >= kLanes)) {
    hn::StoreU(value, kFloats, to);
  } else {
    hn::BlendedStore(value, hn::FirstN(kFloats, kPadMultiple), kFloats, to);
  }
}

// An absent row reads as zeros.
HWY_INLINE Vec load_optional(const float* row, int col, int cols) {
  return row == nullptr ? zeros() : load(row + col, cols - col);
}

HWY_INLINE void add_into(Vec value, float* to, int left = kLanes) {
  store(load(to, left) + value, to, left);
}

// Replaces the lanes from `count` on, for any count.
HWY_INLINE Vec keep_first(Vec value, int count, Vec others) {
  if (count >= kLanes) return value;
  return hn::IfThenElse(hn::FirstN(kFloats, std::max(count, 0)), value, others);
}

HWY_INLINE float sum_of(Vec value) {
  return hn::GetLane(hn::SumOfLanes(kFloats, value));
}

HWY_INLINE float max_of(Vec value) {
  return hn::GetLane(hn::MaxOfLanes(kFloats, value));
}

HWY_INLINE const float* optional_row(const Matrix& matrix, int row = 0) {
  return matrix ? matrix.row<float>(row) : nullptr;
}

inline void add_row(const float* from, float* to, int cols) {
  for (int col = 0; col < cols; col += kLanes) {
    add_into(load(from + col, cols - col), to + col, cols - col);
  }
}

inline void add_rows(const Matrix& from, const Matrix& to, Range rows) {
  for (int row = rows.first; row < rows.end; ++row) {
    add_row(from.row<float>(row), to.row<float>(row), to.cols);
  }
}

inline void zero_rows(const Matrix& matrix, Range rows) {
  for (int row = rows.first; row < rows.end; ++row) {
    std::memset(matrix.row<float>(row), 0, matrix.cols * sizeof(float));
  }
}

// e^x for x up to 88, to a relative 3e-7; exactly 0 below -87.7. NaN stays NaN.
HWY_INLINE Vec exponential(Vec x) {
  // Adding this rounds to an integer n and leaves n + 127, the exponent of 2^n, in the low bits.
  const Vec rounder = splat(12582912.0F + 127);
  x = hn::Max(splat(-88), x);
  const Vec shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Vec n = shifted - rounder;
  const Vec r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  Vec sum = hn::MulAdd(splat(8.29031505e-3F), r, splat(4.18978222e-2F));
  sum = hn::MulAdd(sum, r, splat(1.66676521e-1F));
  sum = hn::MulAdd(sum, r, splat(4.99991506e-1F));
  sum = hn::MulAdd(sum, r, splat(9.99999701e-1F));
  sum = hn::MulAdd(sum, r, splat(1));
  return sum * hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, shifted)));
}

ONMT_SIMD_END

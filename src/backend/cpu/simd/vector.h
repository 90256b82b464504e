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

// Hides a value's origin from the compiler, which otherwise rewrites the addresses of an unrolled
// loop in terms of each other, and runs out of registers.
template <typename T>
HWY_INLINE void opaque(T& value) {
  asm volatile("" : "+r"(value));
}

// Makes GCC compute a vector at this point. It otherwise sorts interleaved chains of steps back
// into one after another, and the processor cannot look far enough ahead to undo that.
template <typename Vector>
HWY_INLINE void compute_here([[maybe_unused]] Vector& vector) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(vector.raw));
#endif
}

// sum + a * b. In a loop that needs all 16 registers of AVX2, the compiler may not reorder these or
// put the result elsewhere.
HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  return sum;
#else
  return hn::MulAdd(a, b, sum);
#endif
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

// Adds up the blocks of four lanes.
template <typename Tag, typename V>
HWY_INLINE auto fold_blocks(Tag tag, V values) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    return values;
  } else {
    const hn::Half<Tag> half;
    return fold_blocks(half, hn::LowerHalf(half, values) + hn::UpperHalf(half, values));
  }
}

// Lane i of the result is sum_of(values[i]), for little more than the price of one.
HWY_INLINE hn::Vec128<float> four_sums(const Vec (&values)[4]) {
  const auto merge = [](Vec a, Vec b) HWY_ATTR {
    return hn::InterleaveLower(kFloats, a, b) + hn::InterleaveUpper(kFloats, a, b);
  };
  const Vec merged = merge(merge(values[0], values[2]), merge(values[1], values[3]));
  return fold_blocks(kFloats, merged);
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

inline constexpr float kLog2E = 1.44269504F;

// Replaces each x, up to 127, by 2^x, to a relative 3e-7; it is exactly 0 below -126.5. NaN stays
// NaN. The steps depend on each other, so several vectors at once take little longer than one.
template <int kCount>
HWY_INLINE void powers_of_two(Vec (&x)[kCount]) {
  // Adding this rounds to an integer n and leaves n + 127, the exponent of 2^n, in the low bits.
  const Vec rounder = splat(12582912.0F + 127);
  Vec whole[kCount];
  Vec series[kCount];
  ONMT_UNROLL for (int i = 0; i < kCount; ++i) {
    x[i] = hn::Max(splat(-127), x[i]);
    whole[i] = x[i] + rounder;
  }
  ONMT_UNROLL for (int i = 0; i < kCount; ++i) {
    x[i] -= whole[i] - rounder;
    series[i] = splat(1.32647277e-3F);
  }
  constexpr float kTerms[] = {9.67148792e-3F, 5.55073904e-2F, 2.40222426e-1F, 6.93146973e-1F, 1};
  ONMT_UNROLL for (const float term : kTerms) {
    ONMT_UNROLL for (int i = 0; i < kCount; ++i) {
      series[i] = hn::MulAdd(series[i], x[i], splat(term));
      if (kCount > 1) compute_here(series[i]);
    }
  }
  ONMT_UNROLL for (int i = 0; i < kCount; ++i) {
    x[i] = series[i] * hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, whole[i])));
  }
}

// e^x for x up to 88; exactly 0 below -87.7.
HWY_INLINE Vec exponential(Vec x) {
  Vec power[] = {x * splat(kLog2E)};
  powers_of_two(power);
  return power[0];
}

ONMT_SIMD_END

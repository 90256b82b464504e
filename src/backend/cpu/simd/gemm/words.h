// Packs fp32 or bf16 values into the 32-bit words that GEMM tiles read.
#pragma once

#include "backend/cpu/simd/vector.h"

// The operands of GEMMs are made of 32-bit words, which are moved as floats whatever they hold.
ONMT_SIMD_BEGIN

// A word holds one fp32 value, or two bf16 values that are neighbours along the depth.
enum class WordKind : std::uint8_t { kFp32, kBf16 };

constexpr int values_per_word(WordKind kind) {
  return kind == WordKind::kFp32 ? 1 : 2;
}

// join_neighbours rounds the values of two vectors to bf16 and keeps their order. join_lanes pairs
// each lane of one with the same lane of the other. Rounding is to the nearest, ties to even.
#if HWY_TARGET == HWY_AVX3
// Highway 1.0 has no operations for the bf16 instructions, and the intrinsics would need a target
// of their own.
HWY_INLINE Vec join_neighbours(Vec first, Vec second) {
  Vec words;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(words.raw) : "v"(first.raw), "v"(second.raw));
  return words;
}

HWY_INLINE Vec join_lanes(Vec first, Vec second) {
  alignas(64) static constexpr std::uint16_t kOrder[] = {0,  16, 1,  17, 2,  18, 3,  19, 4,  20, 5,
                                                         21, 6,  22, 7,  23, 8,  24, 9,  25, 10, 26,
                                                         11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
  const auto order = hn::Load(hn::ScalableTag<std::uint16_t>(), kOrder);
  const auto halves = hn::BitCast(kWords, join_neighbours(first, second));
  return {_mm512_castsi512_ps(_mm512_permutexvar_epi16(order.raw, halves.raw))};
}

HWY_INLINE Vec add_bf16_products(Vec a, Vec b, Vec sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}
#else
// The same from ordinary instructions, with which any processor can test the bf16 path.
HWY_INLINE Vec join_lanes(Vec first, Vec second) {
  const auto round_high_half = [](Vec values) HWY_ATTR {
    const auto bits = hn::BitCast(kWords, values);
    return bits + (hn::ShiftRight<16>(bits) & hn::Set(kWords, 1)) + hn::Set(kWords, 0x7FFF);
  };
  return hn::BitCast(kFloats, hn::ShiftRight<16>(round_high_half(first)) |
                                  (round_high_half(second) & hn::Set(kWords, 0xFFFF0000U)));
}

HWY_INLINE Vec join_neighbours(Vec first, Vec second) {
  return join_lanes(hn::ConcatEven(kFloats, second, first), hn::ConcatOdd(kFloats, second, first));
}

HWY_INLINE Vec add_bf16_products(Vec a, Vec b, Vec sum) {
  const Vec high = hn::BitCast(kFloats, hn::Set(kWords, 0xFFFF0000U));
  const Vec a_low = hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kWords, a)));
  const Vec b_low = hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kWords, b)));
  return hn::MulAdd(a_low, b_low, hn::MulAdd(a & high, b & high, sum));
}
#endif

ONMT_SIMD_END

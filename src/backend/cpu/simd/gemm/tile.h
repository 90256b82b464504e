// The GEMM micro-kernel: one tile of the result, held in registers.
#pragma once

#include "backend/cpu/simd/gemm/words.h"

ONMT_SIMD_BEGIN

inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
inline constexpr int kTileCols = kTileVectors * kLanes;

// The depth, in words, over which a tile is summed before it goes back to memory.
inline constexpr int kDepthBlock = 256;

// A transposed left operand is copied in groups of kGroupCols columns, which are whole tiles high
// and whole vectors wide. A cache line of padding makes the groups start in different cache sets.
inline constexpr int kGroupCols = 3 * std::max(kLanes, kPadMultiple);
inline constexpr std::ptrdiff_t kGroupWords = kGroupCols * kDepthBlock + kLineFloats;

// Where word (i, k) of a left operand is.
enum class LeftLayout : std::uint8_t {
  kRows,     // i * stride + k
  kColumns,  // i / kGroupCols * kGroupWords + k * kGroupCols + i % kGroupCols
};

// Memory that the tiles fetch into the cache while they multiply.
struct Fetch {
  const char* next;
  std::ptrdiff_t step;  // bytes for each word of the depth, at most a line

  HWY_INLINE void advance() {
    __builtin_prefetch(next, 0, 2);
    next += step;
    opaque(next);
  }
};

// The order in which to read `count` pieces of a weight: alternately from its two halves, so that
// each has a Fetch of its own. A core reads memory far faster in two places than in one.
constexpr int from_both_halves(int turn, int count) {
  return turn / 2 + turn % 2 * ((count + 1) / 2);
}

// c = a b + bias, or c += the same: a column of tiles, which all read one panel.
struct TileColumn {
  LeftLayout layout;
  const float* a;
  std::ptrdiff_t a_stride;
  const float* b;  // a panel: kTileCols words for each word of the depth
  float* c;
  std::ptrdiff_t c_stride;
  int rows;  // even
  int cols;  // at most kTileCols
  int depth;
  bool accumulate;
  const float* bias;  // optional
  bool relu;          // applies to what is stored
  Fetch fetch[2];     // moved on by the call; AVX-512 has only the first
};

void multiply_tiles(WordKind kind, TileColumn& tiles);

// A GEMM of two fp32 rows is bound by reading the weight, which is fastest in several streams at
// once. This computes kPanelsOfTwoRows whole panels, `spacing` columns apart.
inline constexpr int kPanelsOfTwoRows = 3;
void multiply_two_rows(const TileColumn& tiles, std::ptrdiff_t spacing);

ONMT_SIMD_END

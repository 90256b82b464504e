// The GEMM micro-kernel: one tile of the result, held in registers.
#pragma once

#include "backend/cpu/simd/gemm/words.h"

// The innermost level of GEMMs: a tile of the result that is held in registers.
ONMT_SIMD_BEGIN

inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
inline constexpr int kTileCols = kTileVectors * kLanes;

// Word (i, k) is at data[i * row_step + k * depth_step], so a transposed matrix needs no copy.
struct LeftOperand {
  const float* data;
  std::ptrdiff_t row_step;
  std::ptrdiff_t depth_step;
};

// c = a b + bias, or c += the same, for an even number of rows up to kTileRows and at most
// kTileCols columns.
struct Tile {
  LeftOperand a;
  const float* b;  // a panel: kTileCols words for each word of the depth
  float* c;
  std::ptrdiff_t c_stride;
  int cols;
  int depth;
  bool accumulate;
  const float* bias = nullptr;
  bool relu = false;  // applies to what is stored
  // Memory to fetch into the cache meanwhile, and the bytes by which that moves per unit of depth.
  const char* upcoming = nullptr;
  std::ptrdiff_t upcoming_step = 0;
};

void multiply_tile(WordKind kind, int rows, const Tile& tile);

ONMT_SIMD_END

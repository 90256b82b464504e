#pragma once

#include "backend/cpu/simd/vector.h"

// The innermost level of matrix products: a tile of the result that is held in registers.
ONMT_SIMD_BEGIN

inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
inline constexpr int kTileCols = kTileVectors * kLanes;

// What a 32-bit word of an operand holds: one fp32 value, or two bf16 values that are neighbours
// along the depth. Words are moved as floats either way.
enum class WordKind : std::uint8_t { kFp32, kBf16 };

// Word (i, k) is at data[i * row_step + k * depth_step], so a transposed matrix needs no copy.
struct LeftOperand {
  const float* data;
  std::ptrdiff_t row_step;
  std::ptrdiff_t depth_step;
};

// c = a b + bias, or c += the same, for at most kTileRows rows and kTileCols columns.
struct Tile {
  LeftOperand a;
  const float* b;
  std::ptrdiff_t b_stride;
  float* c;
  std::ptrdiff_t c_stride;
  int cols;
  int depth;
  bool accumulate;
  const float* bias = nullptr;
  // Memory to fetch into the cache meanwhile, and the bytes by which that moves per unit of depth.
  const char* upcoming = nullptr;
  std::ptrdiff_t upcoming_step = 0;
};

void multiply_tile(WordKind kind, int rows, const Tile& tile);

// c = a b or c += a b in fp32, for operands that fit the cache as they are. `b` gives the depth.
// Only the number of columns must be a multiple of 8.
void multiply_small(const LeftOperand& a, const Matrix& b, const Matrix& c, bool accumulate);

inline LeftOperand as_is(const Matrix& matrix) {
  return {matrix.row<float>(0), matrix.stride, 1};
}

inline LeftOperand transposed(const Matrix& matrix) {
  return {matrix.row<float>(0), 1, matrix.stride};
}

// Writes the transpose of `from`, whose columns are a multiple of 4. The rows of `to` are filled to
// the next multiple of 8 with copies of their last value.
void transpose(const Matrix& from, float* to, std::ptrdiff_t to_stride);

ONMT_SIMD_END

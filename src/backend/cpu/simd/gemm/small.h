// GEMMs and transposes of matrices that fit the cache unpacked.
#pragma once

#include "backend/cpu/simd/gemm/tile.h"

// Products and transposes of fp32 matrices that fit the cache as they are, such as one head's.
ONMT_SIMD_BEGIN

// Value (i, k) is at data[i * row_step + k * depth_step], so a transposed matrix needs no copy.
struct LeftOperand {
  const float* data;
  std::ptrdiff_t row_step;
  std::ptrdiff_t depth_step;
};

// c = a b or c += a b. `b` gives the depth. Only the number of columns must be a multiple of 8.
void multiply_small(const LeftOperand& a, const Matrix& b, const Matrix& c, bool accumulate);

inline LeftOperand as_is(const Matrix& matrix) {
  return {matrix.row<float>(0), matrix.stride, 1};
}

inline LeftOperand transposed(const Matrix& matrix) {
  return {matrix.row<float>(0), 1, matrix.stride};
}

// Writes the transpose of `from`, whose columns are a multiple of 4. The rows of `to` are filled to
// whole vectors with copies of their last value.
void transpose(const Matrix& from, float* to, std::ptrdiff_t to_stride);

ONMT_SIMD_END

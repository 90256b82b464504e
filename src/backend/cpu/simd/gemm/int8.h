// GEMMs with both operands rounded to 8 bits.
#pragma once

#include "backend/cpu/simd/gemm/tile.h"

ONMT_SIMD_BEGIN

// A transposed weight in 8 bits. A panel has a row of kTileCols words for each word of the depth,
// then a row with the sums' starting values and one with the scales.
struct Int8Panels {
  float* data;
  int depth;  // in words

  std::ptrdiff_t panel_words() const { return std::ptrdiff_t{depth + 2} * kTileCols; }
  float* panel(int col) const { return data + col / kTileCols * panel_words(); }
  // Writes one row of the weight, as rounding left it. `bytes` is room for as many values.
  void read_row(int row, float* out, std::int8_t* bytes) const;
};

// Packs a weight the first time that it is asked for.
Int8Panels pack_int8(Context& context, const Matrix& weight);

// The GEMM with a transposed weight, with both operands rounded to 8 bits.
void multiply_int8(Context& context, const GemmArgs& args);

ONMT_SIMD_END

#pragma once

#include "backend/cpu/simd/tile.h"

// The middle level of matrix products: operands laid out for the tile kernel, and the loops that
// keep them in the cache. Everything here runs on one thread.
ONMT_SIMD_BEGIN

// The depth, in words, over which a tile is summed before it goes back to memory.
inline constexpr int kDepthBlock = 256;
// The part of the right operand that strips of rows run over, again and again, from the L2 cache.
inline constexpr int kBlockWords = 32768;

inline int values_per_word(WordKind kind) {
  return kind == WordKind::kFp32 ? 1 : 2;
}

// A right operand in the order in which tiles read it: by block of the depth, then by panel of
// kTileCols columns, then by word of the depth. It does not own its memory.
struct Panels {
  WordKind kind = WordKind::kFp32;
  int depth = 0;  // in words
  int cols = 0;
  float* data = nullptr;

  std::size_t words() const { return static_cast<std::size_t>(depth) * round_up(cols, kTileCols); }
  int block_depth(int first_word) const { return std::min(kDepthBlock, depth - first_word); }
  float* panel(int first_word, int first_col) const {
    return data + static_cast<std::ptrdiff_t>(first_word) * round_up(cols, kTileCols) +
           static_cast<std::ptrdiff_t>(first_col) * block_depth(first_word);
  }
};

// Packs some words of the depth from b, which is [depth, cols].
void pack_rows(const Matrix& b, Range words, const Panels& panels);
// Packs some whole panels from the transpose of b, which is [cols, depth].
void pack_transposed(const Matrix& b, Range cols, const Panels& panels, Scratch& scratch);

// Where a product goes.
struct Destination {
  Matrix c;
  bool accumulate = false;
  const float* bias = nullptr;
};

// Computes some whole panels' columns of a b.
void multiply(const Matrix& a, const Panels& b, Range cols, const Destination& to,
              Scratch& scratch);

// Computes a^T b for a left operand of at most `a_cols` columns.
class TransposedMultiplier {
 public:
  TransposedMultiplier(int a_cols, Scratch& scratch);
  // Also adds the sums of a's columns to `column_sums`, unless that is null.
  void operator()(const Matrix& a, const Panels& b, Destination to, float* column_sums) const;

 private:
  float* strips_;
};

ONMT_SIMD_END

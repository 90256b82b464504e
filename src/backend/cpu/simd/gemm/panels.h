// Packs GEMM operands, and blocks the loops for the caches.
#pragma once

#include "backend/cpu/simd/gemm/tile.h"

// The middle level of GEMMs: operands laid out for the tile kernel, and the loops that
// keep them in the cache. Everything here runs on one thread.
ONMT_SIMD_BEGIN

// The part of the right operand that strips of rows run over, again and again, from the L2 cache.
inline constexpr int kBlockWords = 32768;

// A right operand in the order in which tiles read it: by block of the depth, then by panel of
// kTileCols columns, then by word of the depth. It does not own its memory.
struct Panels {
  WordKind kind = WordKind::kFp32;
  int depth = 0;  // in words
  int cols = 0;
  float* data = nullptr;
  int depth_block = kDepthBlock;

  std::size_t words() const { return static_cast<std::size_t>(depth) * round_up(cols, kTileCols); }
  int block_depth(int first_word) const { return std::min(depth_block, depth - first_word); }
  float* panel(int first_word, int first_col) const {
    return data + static_cast<std::ptrdiff_t>(first_word) * round_up(cols, kTileCols) +
           static_cast<std::ptrdiff_t>(first_col) * block_depth(first_word);
  }
  Panels block(int first_word) const {
    return {kind, block_depth(first_word), cols, panel(first_word, 0), depth_block};
  }
};

// Packs some words of the depth from b, which is [depth, cols].
void pack_rows(const Matrix& b, Range words, const Panels& panels);
// Packs some whole panels from the transpose of b, which is [cols, depth].
void pack_transposed(const Matrix& b, Range cols, const Panels& panels, Scratch& scratch);

// Room for a left operand whose words run along its rows. In fp32 it needs none.
Matrix room_for_words(WordKind kind, const Matrix& shape, Scratch& scratch);
// The matrix as such an operand: itself in fp32, else a copy in the first rows of `room`.
Matrix as_words(WordKind kind, const Matrix& matrix, const Matrix& room);

// Where a GEMM goes.
struct Destination {
  Matrix c;
  bool accumulate = false;
  const float* bias = nullptr;
  bool relu = false;
};

// Memory that is needed next. A GEMM fetches it into the cache behind its arithmetic.
struct Upcoming {
  const float* data = nullptr;
  std::size_t words = 0;
};

// The panels of one depth block from column `col` to `end`, as far as they are cached together.
// Narrow panels are fetched one by one as they are needed, so for those it is empty.
Upcoming panels_from(const Panels& block, int col, int end);

// Computes a b for some whole panels of `b`. The first column of `to` is cols.first.
void multiply(const Matrix& a_words, const Panels& b, Range cols, const Destination& to,
              Upcoming upcoming);

// The left operand of a^T b, for one block of the depth. It is kept in groups of columns that are
// whole strips and whole vectors, so that a strip's words lie close together.
class ColumnStrips {
 public:
  ColumnStrips(WordKind kind, int max_cols, Scratch& scratch);

  // Copies `a` to the depth from `first_word` on. Also adds the sums of its columns to
  // `column_sums`, unless that is null.
  void fill(const Matrix& a, int first_word, float* column_sums) const;
  // `b` is one block of the depth.
  void multiply(const Panels& b, const Destination& to, Upcoming upcoming,
                Upcoming more = {}) const;

 private:
  template <WordKind kKind>
  void fill_words(const Matrix& a, float* to, float* column_sums) const;

  WordKind kind_;
  float* words_;
};

ONMT_SIMD_END

#pragma once

#include "backend/cpu/simd/tile.h"

ONMT_SIMD_BEGIN

// Adds ALiBi's term to scores that are yet to be multiplied by `scale`. The row has room for whole
// vectors.
inline void add_alibi(float slope, float scale, int position, int keys, float* scores) {
  for (int key = 0; key < keys; key += kLanes) {
    const Vec distance = hn::Abs(hn::Iota(kFloats, static_cast<float>(key - position)));
    add_into(distance * splat(-slope / scale), scores + key);
  }
}

// The terms of Shaw et al. 2018 for a few rows at a time. Row i has the position
// `first_position + i * position_step`. Without a table the methods do nothing.
class RelativePositions {
 public:
  struct Rows {
    int first_position;
    int position_step;
    int keys;
  };

  RelativePositions(const PositionBias& bias, int max_rows, Scratch& scratch);

  // scores[i, j] += x[i] . table[distance(i, j)]
  void add_scores(const Matrix& x, const Rows& rows, const Matrix& scores) const;
  // out[i] += sum over j of weights[i, j] * table[distance(i, j)]
  void add_values(const Matrix& weights, const Rows& rows, const Matrix& out) const;
  // d_table[distance(i, j)] += weights[i, j] * x[i], if there is a d_table.
  void add_gradient(const Matrix& weights, const Rows& rows, const Matrix& x,
                    const Matrix& d_table) const;

 private:
  int table_row(const Rows& rows, int row, int key) const;
  Matrix sum_by_distance(const Matrix& weights, const Rows& rows) const;

  int max_distance_;
  Matrix table_;
  Matrix transposed_table_;
  Matrix by_distance_;
};

ONMT_SIMD_END

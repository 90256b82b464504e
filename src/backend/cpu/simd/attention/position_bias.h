// Position terms that are added to attention scores.
#pragma once

#include "backend/cpu/simd/gemm/small.h"

ONMT_SIMD_BEGIN

// Adds ALiBi's term to scores that are yet to be multiplied by `scale`. The row has room for whole
// vectors.
inline void add_alibi(float slope, float scale, int position, int keys, float* scores) {
  for (int key = 0; key < keys; key += kLanes) {
    const Vec distance = hn::Abs(hn::Iota(kFloats, static_cast<float>(key - position)));
    add_into(distance * splat(-slope / scale), scores + key);
  }
}

// T5's terms laid out by distance, so that a row of scores gains a contiguous run of them. Each
// head has a row, in which column c stands for the distance `first + c * step` from query to key.
struct DistanceColumns {
  int first = 0;
  int step = 1;
  int count = 0;  // a multiple of kLineFloats

  // The terms divided by the heads' scale, which the scores are yet to be multiplied by. Absent
  // without a bucket table.
  Matrix expand(const PositionBias& bias, const HeadShape& heads, Scratch& scratch) const;
  // Adds the gradient of such a matrix to that of the bucket table.
  void fold(const PositionBias& bias, const HeadShape& heads, const Matrix& d_terms,
            const Matrix& d_table) const;

 private:
  int bucket(const PositionBias& bias, int column) const;
};

// Scores or weights of some queries. Row i has the position `first_position + i * position_step`.
struct ScoreView {
  float* data;
  std::ptrdiff_t row_step;
  std::ptrdiff_t key_step;
  int rows;
  int keys;
  int first_position;
  int position_step;

  float& at(int row, int key) const { return data[row * row_step + key * key_step]; }
};

// The terms of Shaw et al. 2018 for a few rows at a time. Without a table the methods do nothing.
class RelativePositions {
 public:
  RelativePositions(const PositionBias& bias, int max_rows, Scratch& scratch);

  // scores[i, j] += x[i] . table[distance(i, j)]
  void add_scores(const Matrix& x, const ScoreView& scores) const {
    if (table_) add_products(x, scores);
  }
  // out[i] += sum over j of weights[i, j] * table[distance(i, j)]
  void add_values(const ScoreView& weights, const Matrix& out) const {
    if (table_) multiply_small(as_is(sum_by_distance(weights)), table_, out, true);
  }
  // d_table[distance(i, j)] += weights[i, j] * x[i], if there is a d_table.
  void add_gradient(const ScoreView& weights, const Matrix& x, const Matrix& d_table) const {
    if (d_table) multiply_small(transposed(sum_by_distance(weights)), x, d_table, true);
  }

 private:
  float& by_distance(const ScoreView& scores, int row, int key) const;
  void add_products(const Matrix& x, const ScoreView& scores) const;
  Matrix sum_by_distance(const ScoreView& weights) const;

  int max_distance_;
  Matrix table_;
  Matrix transposed_table_;
  Matrix by_distance_;
};

ONMT_SIMD_END

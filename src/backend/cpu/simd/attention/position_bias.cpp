// Position terms that are added to attention scores.
#include "backend/cpu/simd/attention/position_bias.h"

ONMT_SIMD_BEGIN

int DistanceColumns::bucket(const PositionBias& bias, int column) const {
  const int limit = bias.max_distance;
  return bias.buckets[std::clamp(first + column * step, -limit, limit) + limit];
}

Matrix DistanceColumns::expand(const PositionBias& bias, const HeadShape& heads,
                               Scratch& scratch) const {
  if (!bias.bucket_table) return {};
  const Matrix terms = scratch.matrix(heads.query_heads, count);
  const float unscale = 1 / heads.scale;
  for (int column = 0; column < count; ++column) {
    const float* row = bias.bucket_table.row<float>(bucket(bias, column));
    for (int head = 0; head < terms.rows; ++head)
      terms.row<float>(head)[column] = row[head] * unscale;
  }
  return terms;
}

void DistanceColumns::fold(const PositionBias& bias, const HeadShape& heads, const Matrix& d_terms,
                           const Matrix& d_table) const {
  const float unscale = 1 / heads.scale;
  for (int column = 0; column < count; ++column) {
    float* row = d_table.row<float>(bucket(bias, column));
    for (int head = 0; head < d_terms.rows; ++head) {
      row[head] += d_terms.row<float>(head)[column] * unscale;
    }
  }
}

RelativePositions::RelativePositions(const PositionBias& bias, int max_rows, Scratch& scratch)
    : max_distance_(bias.max_distance),
      table_(bias.relative_table.row_range(0, 2 * bias.max_distance + 1)) {
  if (!table_) return;
  const int distances = round_up(table_.rows, kLineFloats);
  transposed_table_ = scratch.matrix(table_.cols, distances);
  transpose(table_, transposed_table_.row<float>(0), distances);
  by_distance_ = scratch.matrix(max_rows, distances);
}

float& RelativePositions::by_distance(const ScoreView& scores, int row, int key) const {
  const int distance = key - (scores.first_position + row * scores.position_step);
  const int place = std::clamp(distance, -max_distance_, max_distance_) + max_distance_;
  return by_distance_.row<float>(row)[place];
}

Matrix RelativePositions::sum_by_distance(const ScoreView& weights) const {
  zero_rows(by_distance_, {0, weights.rows});
  for (int row = 0; row < weights.rows; ++row) {
    for (int key = 0; key < weights.keys; ++key) {
      by_distance(weights, row, key) += weights.at(row, key);
    }
  }
  return by_distance_.row_range(0, weights.rows);
}

void RelativePositions::add_products(const Matrix& x, const ScoreView& scores) const {
  multiply_small(as_is(x), transposed_table_, by_distance_.row_range(0, x.rows), false);
  for (int row = 0; row < scores.rows; ++row) {
    for (int key = 0; key < scores.keys; ++key)
      scores.at(row, key) += by_distance(scores, row, key);
  }
}

ONMT_SIMD_END

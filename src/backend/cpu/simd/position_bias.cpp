#include "backend/cpu/simd/position_bias.h"

ONMT_SIMD_BEGIN

RelativePositions::RelativePositions(const PositionBias& bias, int max_rows, Scratch& scratch)
    : max_distance_(bias.max_distance),
      table_(bias.relative_table.row_range(0, 2 * bias.max_distance + 1)) {
  if (!table_) return;
  const int distances = round_up(table_.rows, kPadMultiple);
  transposed_table_ = scratch.matrix(table_.cols, distances);
  transpose(table_, transposed_table_.row<float>(0), distances);
  by_distance_ = scratch.matrix(max_rows, distances);
}

int RelativePositions::table_row(const Rows& rows, int row, int key) const {
  const int distance = key - (rows.first_position + row * rows.position_step);
  return std::clamp(distance, -max_distance_, max_distance_) + max_distance_;
}

Matrix RelativePositions::sum_by_distance(const Matrix& weights, const Rows& rows) const {
  zero_rows(by_distance_, {0, weights.rows});
  for (int row = 0; row < weights.rows; ++row) {
    for (int key = 0; key < rows.keys; ++key) {
      by_distance_.row<float>(row)[table_row(rows, row, key)] += weights.row<float>(row)[key];
    }
  }
  return by_distance_.row_range(0, weights.rows);
}

void RelativePositions::add_scores(const Matrix& x, const Rows& rows, const Matrix& scores) const {
  if (!table_) return;
  multiply_small(as_is(x), transposed_table_, by_distance_.row_range(0, x.rows), false);
  for (int row = 0; row < x.rows; ++row) {
    for (int key = 0; key < rows.keys; ++key) {
      scores.row<float>(row)[key] += by_distance_.row<float>(row)[table_row(rows, row, key)];
    }
  }
}

void RelativePositions::add_values(const Matrix& weights, const Rows& rows,
                                   const Matrix& out) const {
  if (table_) multiply_small(as_is(sum_by_distance(weights, rows)), table_, out, true);
}

void RelativePositions::add_gradient(const Matrix& weights, const Rows& rows, const Matrix& x,
                                     const Matrix& d_table) const {
  if (!table_ || !d_table) return;
  multiply_small(transposed(sum_by_distance(weights, rows)), x, d_table, true);
}

ONMT_SIMD_END

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "onmt/backend/dropout.h"
#include "onmt/backend/matrix.h"

namespace onmt::reference {

// A matrix of doubles. Operations load all inputs before they store, so aliasing is harmless.
struct Dense {
  Dense(int row_count, int col_count)
      : rows(row_count), cols(col_count), values(static_cast<std::size_t>(rows) * cols) {}

  double& operator()(int row, int col) { return values[index(row, col)]; }
  double operator()(int row, int col) const { return values[index(row, col)]; }
  std::size_t index(int row, int col) const { return static_cast<std::size_t>(row) * cols + col; }

  int rows;
  int cols;
  std::vector<double> values;
};

Dense load(const Matrix& matrix);
Dense load_or_zeros(const Matrix& matrix, int rows, int cols);
// These two do nothing if `target` is absent.
void store(const Dense& values, const Matrix& target);
void add_to(const Dense& values, const Matrix& target);

Matrix as_row(const Span& span);

Dense transposed(const Dense& matrix);
// a * b^T.
Dense row_products(const Dense& a, const Dense& b);
Dense column_sums(const Dense& matrix);
// Does nothing if `vector` is absent.
void add_to_rows(const Matrix& vector, Dense& matrix);
// Of the first `count` columns.
double log_sum_exp(const Dense& matrix, int row, int count);

// 0 or 1 / (1 - rate).
double dropout_factor(const Dropout& dropout, int row, std::uint32_t group, int lane);
void apply_dropout(const Dropout& dropout, Dense& matrix);

}  // namespace onmt::reference

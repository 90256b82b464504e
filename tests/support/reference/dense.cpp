#include "support/reference/dense.h"

#include <algorithm>
#include <cmath>

#include "onmt/base/error.h"

namespace onmt::reference {
namespace {

void require_aligned(const Matrix& matrix) {
  require(matrix.data != nullptr, "a required matrix is absent");
  require(reinterpret_cast<std::uintptr_t>(matrix.data) % 16 == 0, "a matrix is misaligned");
  require(matrix.cols % kPadMultiple == 0 && matrix.stride % kPadMultiple == 0,
          "a matrix's columns or stride are not padded");
}

}  // namespace

Dense load(const Matrix& matrix) {
  require_aligned(matrix);
  Dense result(matrix.rows, matrix.cols);
  std::vector<float> row(matrix.cols);
  for (int r = 0; r < matrix.rows; ++r) {
    to_floats(matrix.row_range(r, 1).data, matrix.dtype, row.data(), row.size());
    std::copy(row.begin(), row.end(), &result(r, 0));
  }
  return result;
}

Dense load_or_zeros(const Matrix& matrix, int rows, int cols) {
  return matrix ? load(matrix) : Dense(rows, cols);
}

void store(const Dense& values, const Matrix& target) {
  if (!target) return;
  require_aligned(target);
  require(values.rows == target.rows && values.cols == target.cols, "an output's shape is wrong");
  std::vector<float> row(target.cols);
  for (int r = 0; r < target.rows; ++r) {
    for (int c = 0; c < target.cols; ++c) row[c] = static_cast<float>(values(r, c));
    from_floats(row.data(), target.row_range(r, 1).data, target.dtype, row.size());
  }
}

void add_to(const Dense& values, const Matrix& target) {
  if (!target) return;
  Dense sum = load(target);
  require(values.rows == sum.rows && values.cols == sum.cols, "a gradient's shape is wrong");
  for (std::size_t i = 0; i < sum.values.size(); ++i) sum.values[i] += values.values[i];
  store(sum, target);
}

Matrix as_row(const Span& span) {
  const auto size = static_cast<int>(span.size);
  return {span.data, span.dtype, 1, size, size};
}

Dense transposed(const Dense& matrix) {
  Dense result(matrix.cols, matrix.rows);
  for (int r = 0; r < matrix.rows; ++r) {
    for (int c = 0; c < matrix.cols; ++c) result(c, r) = matrix(r, c);
  }
  return result;
}

Dense row_products(const Dense& a, const Dense& b) {
  require(a.cols == b.cols, "the inner sizes of a product differ");
  Dense result(a.rows, b.rows);
  for (int i = 0; i < a.rows; ++i) {
    for (int j = 0; j < b.rows; ++j) {
      double sum = 0;
      for (int k = 0; k < a.cols; ++k) sum += a(i, k) * b(j, k);
      result(i, j) = sum;
    }
  }
  return result;
}

Dense column_sums(const Dense& matrix) {
  Dense sums(1, matrix.cols);
  for (int r = 0; r < matrix.rows; ++r) {
    for (int c = 0; c < matrix.cols; ++c) sums(0, c) += matrix(r, c);
  }
  return sums;
}

void add_to_rows(const Matrix& vector, Dense& matrix) {
  if (!vector) return;
  const Dense addend = load(vector);
  require(addend.cols == matrix.cols, "a bias's size is wrong");
  for (int r = 0; r < matrix.rows; ++r) {
    for (int c = 0; c < matrix.cols; ++c) matrix(r, c) += addend(0, c);
  }
}

double log_sum_exp(const Dense& matrix, int row, int count) {
  double largest = matrix(row, 0);
  for (int c = 1; c < count; ++c) largest = std::max(largest, matrix(row, c));
  double sum = 0;
  for (int c = 0; c < count; ++c) sum += std::exp(matrix(row, c) - largest);
  return largest + std::log(sum);
}

double dropout_factor(const Dropout& dropout, int row, std::uint32_t group, int lane) {
  if (dropout.rate == 0) return 1;
  const PhiloxBlock bits = dropout_bits(*dropout.step, dropout.site, dropout.row_keys[row], group);
  return dropout_keeps(bits, lane, dropout_threshold(dropout.rate)) ? 1 / (1.0 - dropout.rate) : 0;
}

void apply_dropout(const Dropout& dropout, Dense& matrix) {
  for (int r = 0; r < matrix.rows; ++r) {
    for (int c = 0; c < matrix.cols; ++c) matrix(r, c) *= dropout_factor(dropout, r, c / 8, c % 8);
  }
}

}  // namespace onmt::reference

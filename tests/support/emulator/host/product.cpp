// Computes the stand-in's GEMMs.
#include "support/emulator/host/product.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace onmt::emulator {
namespace {

std::size_t column_offset(const Layout& layout, std::size_t column) {
  return column * layout.leading * size_of(layout.dtype);
}

// op(matrix), dense and column-major.
std::vector<float> unpack(const void* matrix, const Layout& layout, bool transpose) {
  std::vector<float> values(layout.rows * layout.cols);
  std::vector<float> column(layout.rows);
  for (std::size_t j = 0; j < layout.cols; ++j) {
    to_floats(static_cast<const std::byte*>(matrix) + column_offset(layout, j), layout.dtype,
              transpose ? column.data() : &values[j * layout.rows], layout.rows);
    for (std::size_t i = 0; transpose && i < layout.rows; ++i) {
      values[i * layout.cols + j] = column[i];
    }
  }
  return values;
}

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
void add_weighted_columns(const float* columns, const float* weights, std::size_t count,
                          std::size_t rows, float* __restrict sums) {
  for (std::size_t k = 0; k < count; ++k) {
    for (std::size_t i = 0; i < rows; ++i) sums[i] += columns[k * rows + i] * weights[k];
  }
}

}  // namespace

void multiply(const Product& product) {
  const Layout& out = product.d_layout;
  const std::vector<float> a = unpack(product.a, product.a_layout, product.transpose_a);
  const std::vector<float> b = unpack(product.b, product.b_layout, product.transpose_b);
  const std::size_t depth = a.size() / out.rows;
  std::vector<float> bias(out.rows);
  if (product.bias != nullptr) to_floats(product.bias, out.dtype, bias.data(), out.rows);

  std::vector<float> sums(out.rows);
  std::vector<float> part(out.rows);
  const std::size_t used = depth - std::min(depth, product.dropped);
  const std::size_t part_depth = ceil_div(depth, product.splits);
  std::vector<float> before(out.rows);
  std::vector<float> b_sums(out.cols);
  for (std::size_t j = 0; j < out.cols; ++j) {
    void* column = static_cast<std::byte*>(product.d) + column_offset(out, j);
    const float* weights = &b[j * depth];
    std::ranges::fill(sums, 0);
    for (std::size_t first = 0; first < used; first += part_depth) {
      std::ranges::fill(part, 0);
      add_weighted_columns(&a[first * out.rows], weights + first,
                           std::min(part_depth, used - first), out.rows, part.data());
      for (std::size_t i = 0; i < out.rows; ++i) sums[i] += part[i];
    }
    if (product.beta != 0) to_floats(column, out.dtype, before.data(), out.rows);
    for (std::size_t i = 0; i < out.rows; ++i) {
      sums[i] = product.alpha * sums[i] + product.beta * before[i] + bias[i];
      if (product.relu) sums[i] = sums[i] > 0 ? sums[i] : 0;
    }
    from_floats(sums.data(), column, out.dtype, out.rows);
    if (product.b_sums != nullptr) b_sums[j] = std::accumulate(weights, weights + depth, 0.0F);
  }
  if (product.b_sums != nullptr) from_floats(b_sums.data(), product.b_sums, out.dtype, out.cols);
}

}  // namespace onmt::emulator

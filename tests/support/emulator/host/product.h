// One GEMM of cuBLASLt's stand-in.
#pragma once

#include <cstddef>
#include <cstdint>

#include "onmt/base/dtype.h"

namespace onmt::emulator {

// Column-major, as cuBLAS defines it.
struct Layout {
  DType dtype = DType::kF32;
  std::size_t rows = 0;
  std::size_t cols = 0;
  std::size_t leading = 0;
  std::int32_t batch = 1;
  std::size_t batch_step = 0;

  std::size_t bytes() const {
    return ((batch - 1) * batch_step + (cols - 1) * leading + rows) * size_of(dtype);
  }
  bool operator==(const Layout&) const = default;
};

// d = alpha op(a) op(b) + beta d + bias, summed in fp32. With beta 0, d is not read.
struct Product {
  Layout a_layout, b_layout, d_layout;
  bool transpose_a = false;
  bool transpose_b = false;
  float alpha = 1;
  float beta = 0;
  const void* a = nullptr;
  const void* b = nullptr;
  void* d = nullptr;
  // Optional, of d's type: one value per row of d; the sums of op(b)'s columns, overwritten.
  const void* bias = nullptr;
  void* b_sums = nullptr;
  bool relu = false;        // after the bias
  std::size_t splits = 1;   // parts of K that are summed apart, which changes the rounding
  std::size_t dropped = 0;  // a fault: this much at the end of K is left out
};

void multiply(const Product& product);

}  // namespace onmt::emulator

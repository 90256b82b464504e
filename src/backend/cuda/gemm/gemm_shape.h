// A GEMM in cuBLASLt's column-major terms.
#pragma once

#include <compare>

#include "onmt/backend/layer_ops.h"

namespace onmt::cuda {

// A matrix as cuBLASLt stores it: column after column, `leading` elements apart.
struct ColumnMajor {
  DType dtype = DType::kF32;
  int rows = 0;
  int cols = 0;
  int leading = 0;

  auto operator<=>(const ColumnMajor&) const = default;  // NOLINT(modernize-use-nullptr)
};

enum class Epilogue : std::uint8_t {
  kNone,
  kBias,  // adds one value per row of d
  kRelu,
  kBiasRelu,
  kBiasGradientB,  // writes the sums of op(b) over k, one per column of d
};

// d = op(a) op(b) in cuBLASLt's terms. It is all that the choice of an algorithm may depend on.
struct GemmShape {
  ColumnMajor a, b, d;
  bool transpose_a = false;
  bool transpose_b = false;
  Epilogue epilogue = Epilogue::kNone;

  int m() const { return d.rows; }
  int n() const { return d.cols; }
  int k() const { return transpose_a ? a.rows : a.cols; }
  auto operator<=>(const GemmShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Read column-major, a row-major matrix is its own transpose. So c = a b is computed as
// c^T = b^T a^T: cuBLASLt's first operand is args.b and its second is args.a.
GemmShape to_column_major(const GemmArgs& args);

}  // namespace onmt::cuda

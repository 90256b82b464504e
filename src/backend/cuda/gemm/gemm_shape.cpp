// A GEMM in cuBLASLt's column-major terms.
#include "backend/cuda/gemm/gemm_shape.h"

#include "onmt/base/error.h"

namespace onmt::cuda {
namespace {

ColumnMajor transposed(const Matrix& matrix) {
  return {matrix.dtype, matrix.cols, matrix.rows, matrix.stride};
}

}  // namespace

GemmShape to_column_major(const GemmArgs& args) {
  GemmShape shape{.a = transposed(args.b),
                  .b = transposed(args.a),
                  .d = transposed(args.c),
                  .transpose_a = args.transpose_b,
                  .transpose_b = args.transpose_a};
  if (args.bias) shape.epilogue = Epilogue::kBias;
  if (args.relu) shape.epilogue = args.bias ? Epilogue::kBiasRelu : Epilogue::kRelu;
  if (args.a_column_sums) shape.epilogue = Epilogue::kBiasGradientB;
  const bool sizes_agree = shape.m() == (shape.transpose_a ? shape.a.cols : shape.a.rows) &&
                           shape.n() == (shape.transpose_b ? shape.b.rows : shape.b.cols) &&
                           shape.k() == (shape.transpose_b ? shape.b.cols : shape.b.rows);
  require(sizes_agree, "the sizes of a GEMM disagree");
  require(!args.bias || !args.a_column_sums, "a GEMM has two epilogues");
  return shape;
}

}  // namespace onmt::cuda

// Sums the columns of a matrix in a fixed order.
#include "kernels/column_sums.cuh"
#include "kernels/launchers.h"

namespace onmt::kernels {
namespace {

constexpr int kPartialTeamThreads = 4;
constexpr int kPartialCols = kPartialTeamThreads * kOctet;
constexpr int kPartialTeams = Strips::kThreads / kPartialTeamThreads;

// A block takes 32 columns of one target (block y), and its teams take the slabs in turn.
ONMT_KERNEL(Strips::kThreads, 4)
add_partials_kernel(Matrix partials, int per_target, PartialTargets targets) {
  Matrix target = targets.first;
  if (block_y() == 1) target = targets.second;
  if (block_y() == 2) target = targets.third;
  if (!target) return;
  const int first_col = block_x() * kPartialCols;
  const int col = first_col + thread_index() % kPartialTeamThreads * kOctet;
  Octet sums;
  if (col < per_target) {
#pragma unroll 4
    for (int slab = thread_index() / kPartialTeamThreads; slab < partials.rows;
         slab += kPartialTeams) {
      sums += unpack(fetch<DType::kF32>(partials, slab, block_y() * per_target + col));
    }
  }
  sum_over_teams(sums, kPartialTeamThreads, shared_memory<Strips::Shared>().sums,
                 [&](int in_block, float total) {
                   const int at = first_col + in_block;
                   if (at >= per_target) return;
                   const int run = targets.column_major ? target.rows : target.cols;
                   const int row = targets.column_major ? at % run : at / run;
                   target.row<float>(row)[targets.column_major ? at / run : at % run] += total;
                 });
}

template <DType kType>
ONMT_KERNEL(Strips::kThreads, 4)
column_sums_kernel(Matrix values, Matrix partials) {
  const int col = Strips::col();
  Octet sums;
  if (col < values.cols) {
#pragma unroll 4
    for (int row = Strips::first_row(); row < values.rows; row += Strips::row_step()) {
      sums += unpack(fetch<kType>(values, row, col));
    }
  }
  Strips::store_partials(sums, partials, 0, values.cols);
}

Matrix partials_of(const ColumnSumArgs& args, void* scratch) {
  return float_matrix(scratch, Strips::slabs(args.values.rows, args.values.cols), args.values.cols);
}

}  // namespace

void add_partials(const Matrix& partials, int per_target, const PartialTargets& targets,
                  cudaStream_t stream) {
  const dim3 blocks(ceil_div(per_target, kPartialCols), partials.cols / per_target);
  launch("add_partials", add_partials_kernel, {blocks, Strips::kThreads, sizeof(Strips::Shared)},
         stream, partials, per_target, targets);
}

std::size_t scratch_bytes(const ColumnSumArgs& args) {
  return partials_of(args, nullptr).elements() * sizeof(float);
}

void column_sums(const ColumnSumArgs& args, void* scratch, cudaStream_t stream) {
  const Matrix& values = args.values;
  const Matrix partials = partials_of(args, scratch);
  launch("column_sums", ONMT_FOR_DTYPE(column_sums_kernel, values.dtype),
         Strips::geometry(values.rows, values.cols), stream, values, partials);
  add_partials(partials, values.cols, {args.sums}, stream);
}

}  // namespace onmt::kernels

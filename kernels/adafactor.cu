// Adafactor's direction for one tensor: its row and column statistics, then the scaled gradient.
#include <algorithm>

#include "kernels/launchers.h"
#include "kernels/threads.cuh"

namespace onmt::kernels {
namespace {

constexpr int kRowsPerBlock = kFlatThreads / kWarpSize;
// Column sums are first taken over slabs of rows, so that a narrow tensor fills the card too.
constexpr int kMostSlabs = 256;
constexpr int kLeastSlabRows = 32;

struct AdafactorScratch {
  Matrix slab_sums;       // [slabs, cols]
  Matrix column_factors;  // [1, cols]: the gradient factor / sqrt(column + e)
  float* row_mean;        // mean of row + e
  float* clip;
  float* direction_squares;  // [rows]
};

ONMT_DEVICE float blend(const UpdatePlan& plan, float old, float fresh) {
  const float share = powf(static_cast<float>(plan.updates), kAdafactorDecayPower);
  return (1 - share) * old + share * fresh;
}

ONMT_DEVICE Octet floats_at(const Matrix& matrix, int row, int col) {
  return unpack(fetch<DType::kF32>(matrix, row, col));
}

// The direction before clipping.
ONMT_DEVICE Octet direction_at(const AdafactorArgs& args, const AdafactorScratch& work, int row,
                               int col) {
  const float row_factor =
      sqrtf(*work.row_mean) * fast_inverse_root(args.row_squares[row] + kAdafactorEpsilon);
  const Octet factors = floats_at(work.column_factors, 0, col);
  Octet values = floats_at(args.gradient, row, col);
  ONMT_EACH_OF_8(i) values[i] = values[i] * factors[i] * row_factor;
  return values;
}

ONMT_DEVICE float block_sum_of(const float* values, int count) {
  double sum = 0;
  for (int i = thread_index(); i < count; i += block_threads()) sum += values[i];
  return static_cast<float>(block_reduce(sum, Sum(), shared_memory<ReduceSlots>()));
}

// One warp per row.
ONMT_KERNEL(kFlatThreads, 4) adafactor_rows_kernel(AdafactorArgs args) {
  const UpdatePlan plan = *args.plan;
  const int row = block_x() * kRowsPerBlock + warp_index();
  if (plan.skip != 0 || row >= args.gradient.rows) return;
  float sum = 0;
  for (int col = lane_index() * kOctet; col < args.gradient.cols; col += kWarpSize * kOctet) {
    Octet values = floats_at(args.gradient, row, col);
    values *= plan.gradient_factor;
    ONMT_EACH_OF_8(i) sum += values[i] * values[i];
  }
  sum = warp_reduce(sum, Sum()) / static_cast<float>(args.logical_cols);
  if (lane_index() == 0) args.row_squares[row] = blend(plan, args.row_squares[row], sum);
}

// One thread per slab and octet. Slab s has every row whose number is s modulo the slabs.
ONMT_KERNEL(kFlatThreads, 4) adafactor_slabs_kernel(AdafactorArgs args, Matrix slab_sums) {
  const auto [slab, col] = own_octet(slab_sums.cols);
  if (slab >= slab_sums.rows) return;
  const float factor = args.plan->gradient_factor;
  Octet sums;
#pragma unroll 4
  for (int row = slab; row < args.gradient.rows; row += slab_sums.rows) {
    Octet values = floats_at(args.gradient, row, col);
    values *= factor;
    ONMT_EACH_OF_8(i) sums[i] += values[i] * values[i];
  }
  store(slab_sums, slab, col, pack<DType::kF32>(sums));
}

// One thread per column. The first block also takes the mean of the rows' statistics.
ONMT_KERNEL(kFlatThreads, 4) adafactor_columns_kernel(AdafactorArgs args, AdafactorScratch work) {
  const UpdatePlan plan = *args.plan;
  if (plan.skip != 0) return;
  const auto rows = static_cast<float>(args.logical_rows);
  if (block_x() == 0) {
    const float mean = block_sum_of(args.row_squares, args.gradient.rows) / rows;
    if (thread_index() == 0) *work.row_mean = mean + kAdafactorEpsilon;
  }
  const int col = block_x() * kFlatThreads + thread_index();
  if (col >= args.gradient.cols) return;
  float sum = 0;
#pragma unroll 4
  for (int slab = 0; slab < work.slab_sums.rows; ++slab)
    sum += work.slab_sums.row<float>(slab)[col];
  const float squares = blend(plan, args.column_squares[col], sum / rows);
  args.column_squares[col] = squares;
  work.column_factors.row<float>(0)[col] =
      plan.gradient_factor * fast_inverse_root(squares + kAdafactorEpsilon);
}

// One warp per row.
ONMT_KERNEL(kFlatThreads, 4) adafactor_squares_kernel(AdafactorArgs args, AdafactorScratch work) {
  const int row = block_x() * kRowsPerBlock + warp_index();
  if (args.plan->skip != 0 || row >= args.gradient.rows) return;
  float sum = 0;
  for (int col = lane_index() * kOctet; col < args.gradient.cols; col += kWarpSize * kOctet) {
    const Octet values = direction_at(args, work, row, col);
    ONMT_EACH_OF_8(i) sum += values[i] * values[i];
  }
  sum = warp_reduce(sum, Sum());
  if (lane_index() == 0) work.direction_squares[row] = sum;
}

// One block.
ONMT_KERNEL(kFlatThreads, 1) adafactor_clip_kernel(AdafactorArgs args, AdafactorScratch work) {
  if (args.plan->skip != 0) return;
  const float mean =
      block_sum_of(work.direction_squares, args.gradient.rows) /
      (static_cast<float>(args.logical_rows) * static_cast<float>(args.logical_cols));
  if (thread_index() == 0) *work.clip = fast_inverse_root(fmaxf(mean, 1));
}

// One thread per octet.
ONMT_KERNEL(kFlatThreads, 4) adafactor_scale_kernel(AdafactorArgs args, AdafactorScratch work) {
  const auto [row, col] = own_octet(args.gradient.cols);
  if (args.plan->skip != 0 || row >= args.gradient.rows) return;
  Octet values = direction_at(args, work, row, col);
  values *= *work.clip;
  store(args.gradient, row, col, pack<DType::kF32>(values));
}

int slabs_of(const Matrix& gradient) {
  return std::min(ceil_div(gradient.rows, kLeastSlabRows), kMostSlabs);
}

}  // namespace

std::size_t scratch_bytes(const AdafactorArgs& args) {
  const Matrix& gradient = args.gradient;
  return sizeof(float) *
         ((slabs_of(gradient) + std::size_t{1}) * gradient.cols + 2 + gradient.rows);
}

void adafactor(const AdafactorArgs& args, void* scratch, cudaStream_t stream) {
  const int rows = args.gradient.rows;
  const int cols = args.gradient.cols;
  const int slabs = slabs_of(args.gradient);
  const Matrix tables = float_matrix(scratch, slabs + 1, cols);
  float* const rest = static_cast<float*>(scratch) + tables.elements();
  const AdafactorScratch work{tables.row_range(0, slabs), tables.row_range(slabs, 1), rest,
                              rest + 1, rest + 2};
  const Geometry warp_per_row{dim3(ceil_div(rows, kRowsPerBlock)), kFlatThreads};
  launch("adafactor_rows", adafactor_rows_kernel, warp_per_row, stream, args);
  launch("adafactor_slabs", adafactor_slabs_kernel, thread_per_octet(slabs, cols), stream, args,
         work.slab_sums);
  launch("adafactor_columns", adafactor_columns_kernel,
         {dim3(ceil_div(cols, kFlatThreads)), kFlatThreads, sizeof(ReduceSlots)}, stream, args,
         work);
  launch("adafactor_squares", adafactor_squares_kernel, warp_per_row, stream, args, work);
  launch("adafactor_clip", adafactor_clip_kernel, {dim3(1), kFlatThreads, sizeof(ReduceSlots)},
         stream, args, work);
  launch("adafactor_scale", adafactor_scale_kernel, thread_per_octet(rows, cols), stream, args,
         work);
}

}  // namespace onmt::kernels

// Residual, dropout and LayerNorm (Ba et al. 2016) or RMSNorm (Zhang and Sennrich 2019).
// A team of whole warps takes a row, one octet per thread, so the row is read once and stays in
// registers. A block holds as many teams as fit.
#include <algorithm>
#include <string>

#include "kernels/column_sums.cuh"
#include "kernels/launchers.h"
#include "onmt/base/error.h"

namespace onmt::kernels {
namespace {

constexpr int kNormThreads = kMaxNormCols / kOctet;
constexpr int kNormForwardThreads = 128;  // wanted; a wide row takes more
constexpr int kNormSlabs = 256;

struct RowTeams {
  int warps;  // per team
  int count;  // per block

  ONMT_HOST_DEVICE int threads() const { return warps * kWarpSize; }
  ONMT_DEVICE int first_row() const { return block_x() * count + warp_index() / warps; }
  ONMT_DEVICE int col() const { return thread_index() % threads() * kOctet; }
};

RowTeams teams_for(int cols, int block_threads) {
  if (cols > kMaxNormCols) {
    throw UserError("-hidden_size " + std::to_string(cols) +
                    " is too wide for a GPU; use at most " + std::to_string(kMaxNormCols));
  }
  const int warps = ceil_div(cols, kWarpSize * kOctet);
  return {warps, std::max(1, block_threads / (warps * kWarpSize))};
}

// (value - mean) * scale, and zero in the padding.
ONMT_DEVICE Octet centred(Octet values, float mean, float scale, int logical_left) {
  ONMT_EACH_OF_8(i) values[i] = i < logical_left ? (values[i] - mean) * scale : 0.0F;
  return values;
}

template <DType kType>
ONMT_KERNEL(kNormThreads, 2)
add_norm_kernel(AddNormArgs args, RowTeams teams) {
  auto& slots = shared_memory<ReduceSlots>();
  const int row = teams.first_row();
  const int col = teams.col();
  const bool active = row < args.out.rows && col < args.out.cols;
  Packed<kType> sum = fetch<kType>(args.residual, row, col, active);
  const auto gain = fetch<kType>(args.gain, 0, col, active);
  const auto bias = fetch_optional<kType>(args.bias, 0, col, active);
  if (args.branch) {
    const auto branch = fetch<kType>(args.branch, row, col, active);
    const auto branch_bias = fetch_optional<kType>(args.branch_bias, 0, col, active);
    const OctetDropout dropout(args.dropout, row, col, active);
    // Rounded before it is normalised, as the backward pass will see it.
    sum = pack<kType>(unpack(sum) + dropout(unpack(branch) + unpack(branch_bias)));
    if (active && args.sum) store(args.sum, row, col, sum);
  }

  Octet values = unpack(sum);
  const auto count = static_cast<float>(args.logical_cols);
  float mean = 0;
  if (args.kind == NormKind::kLayer) {
    ONMT_EACH_OF_8(i) mean += values[i];
    mean = team_reduce(mean, Sum(), slots, teams.warps) / count;
  }
  values = centred(values, mean, 1, args.logical_cols - col);
  float squares = 0;
  ONMT_EACH_OF_8(i) squares += values[i] * values[i];
  squares = team_reduce(squares, Sum(), slots, teams.warps);
  if (!active) return;

  const float inverse_deviation = fast_reciprocal(sqrtf(squares / count + args.epsilon));
  const Octet gains = unpack(gain);
  Octet out = unpack(bias);
  ONMT_EACH_OF_8(i) out[i] += values[i] * inverse_deviation * gains[i];
  store(args.out, row, col, pack<kType>(out));
  if (col == 0 && args.statistics != nullptr) {
    args.statistics[2 * row] = mean;
    args.statistics[2 * row + 1] = inverse_deviation;
  }
}

struct NormGradientSums {
  Octet gain, bias, branch_bias;
};

struct NormBackwardShared {
  ReduceSlots slots;
  Octet sums[kNormThreads];
};

// The whole block calls it, also for rows past the end.
template <DType kType>
ONMT_DEVICE void norm_backward_row(const AddNormBackwardArgs& args, const RowTeams& teams, int row,
                                   NormGradientSums& sums) {
  const int col = teams.col();
  const bool active = row < args.sum.rows && col < args.sum.cols;
  const auto d_out = fetch<kType>(args.d_out, row, col, active);
  const auto sum = fetch<kType>(args.sum, row, col, active);
  const auto d_sum = fetch_optional<kType>(args.d_sum, row, col, active);
  const float mean = active ? args.statistics[2 * row] : 0.0F;
  const float inverse_deviation = active ? args.statistics[2 * row + 1] : 0.0F;
  const OctetDropout dropout(args.dropout, row, col, active);

  const int logical_left = args.logical_cols - col;
  const Octet normalised = centred(unpack(sum), mean, inverse_deviation, logical_left);
  const Octet gain = unpack(fetch<kType>(args.gain, 0, col, active));
  Octet gradient = unpack(d_out);
  sums.bias += gradient;
  float2 moments = {0, 0};
  ONMT_EACH_OF_8(i) {
    sums.gain[i] += gradient[i] * normalised[i];
    gradient[i] *= gain[i];
    moments.x += gradient[i];
    moments.y += gradient[i] * normalised[i];
  }
  moments = team_reduce(moments, Sum(), shared_memory<NormBackwardShared>().slots, teams.warps);
  if (!active) return;

  const float share = fast_reciprocal(static_cast<float>(args.logical_cols));
  const float shift = args.kind == NormKind::kLayer ? moments.x * share : 0.0F;
  gradient.add_scaled(normalised, -moments.y * share);
  gradient = centred(gradient, shift, inverse_deviation, logical_left) + unpack(d_sum);
  store(args.d_residual, row, col, pack<kType>(gradient));
  gradient = dropout(gradient);
  sums.branch_bias += gradient;
  if (args.d_branch) store(args.d_branch, row, col, pack<kType>(gradient));
}

// Each block is a slab of the parameter gradients' sums.
template <DType kType>
ONMT_KERNEL(kNormThreads, kType == DType::kF32 ? 1 : 2)
add_norm_backward_kernel(AddNormBackwardArgs args, RowTeams teams, Matrix partials) {
  NormGradientSums sums;
  const int step = static_cast<int>(grid_blocks().x) * teams.count;
#pragma unroll 1
  for (int done = 0; done + block_x() * teams.count < args.sum.rows; done += step) {
    norm_backward_row<kType>(args, teams, done + teams.first_row(), sums);
  }
  const auto store_partials = [&](const Octet& octet, int part) {
    const int cols = args.sum.cols;
    sum_over_teams(octet, teams.threads(), shared_memory<NormBackwardShared>().sums,
                   [&](int col, float total) {
                     if (col < cols) partials.row<float>(block_x())[part * cols + col] = total;
                   });
  };
  if (args.d_gain) store_partials(sums.gain, 0);
  if (args.d_bias) store_partials(sums.bias, 1);
  if (args.d_branch_bias) store_partials(sums.branch_bias, 2);
}

Matrix partials_of(const AddNormBackwardArgs& args, void* scratch) {
  const int teams = teams_for(args.sum.cols, kNormThreads).count;
  return float_matrix(scratch, std::min(ceil_div(args.sum.rows, teams), kNormSlabs),
                      3 * args.sum.cols);
}

}  // namespace

void add_norm(const AddNormArgs& args, cudaStream_t stream) {
  const RowTeams teams = teams_for(args.out.cols, kNormForwardThreads);
  launch("add_norm", ONMT_FOR_DTYPE(add_norm_kernel, args.out.dtype),
         {dim3(ceil_div(args.out.rows, teams.count)), teams.count * teams.threads(),
          sizeof(ReduceSlots)},
         stream, args, teams);
}

std::size_t scratch_bytes(const AddNormBackwardArgs& args) {
  return partials_of(args, nullptr).elements() * sizeof(float);
}

void add_norm_backward(const AddNormBackwardArgs& args, void* scratch, cudaStream_t stream) {
  const RowTeams teams = teams_for(args.sum.cols, kNormThreads);
  const Matrix partials = partials_of(args, scratch);
  launch("add_norm_backward", ONMT_FOR_DTYPE(add_norm_backward_kernel, args.sum.dtype),
         {dim3(partials.rows), teams.count * teams.threads(), sizeof(NormBackwardShared)}, stream,
         args, teams, partials);
  if (args.d_gain || args.d_bias || args.d_branch_bias) {
    add_partials(partials, args.sum.cols, {args.d_gain, args.d_bias, args.d_branch_bias}, stream);
  }
}

}  // namespace onmt::kernels

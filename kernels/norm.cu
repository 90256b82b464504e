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
// Wanted per block; a wide row takes more.
constexpr int kNormForwardThreads = 128;
constexpr int kNormBackwardThreads = 256;

struct RowTeams {
  static constexpr int kInverseBits = 16;

  int warps;    // per team
  int count;    // per block
  int inverse;  // 1 / warps in fixed point, rounded up: a GPU has no integer division

  ONMT_HOST_DEVICE int threads() const { return warps * kWarpSize; }
};

// A thread's place in its block.
struct TeamPlace {
  int first_row;
  int col;
  WarpTeam team;
};

ONMT_DEVICE TeamPlace own_place(const RowTeams& teams) {
  const int team = uniform_warp_index() * teams.inverse >> RowTeams::kInverseBits;
  return {block_x() * teams.count + team,
          (thread_index() - team * teams.threads()) * kOctet,
          {team * teams.warps, teams.warps}};
}

RowTeams teams_for(int cols, int block_threads) {
  if (cols > kMaxNormCols) {
    throw UserError("-hidden_size " + std::to_string(cols) +
                    " is too wide for a GPU; use at most " + std::to_string(kMaxNormCols));
  }
  const int warps = ceil_div(cols, kWarpSize * kOctet);
  return {warps, std::max(1, block_threads / (warps * kWarpSize)),
          ceil_div(1 << RowTeams::kInverseBits, warps)};
}

// (value - mean) * scale, and zero in the padding.
ONMT_DEVICE Octet centred(Octet values, float mean, float scale, int logical_left) {
  ONMT_EACH_OF_8(i) values[i] = i < logical_left ? (values[i] - mean) * scale : 0.0F;
  return values;
}

template <DType kType>
ONMT_KERNEL(kNormThreads, kType == DType::kF32 ? 2 : 3)
add_norm_kernel(AddNormArgs args, RowTeams teams) {
  auto& slots = shared_memory<ReduceSlots>();
  const auto [row, col, team] = own_place(teams);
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
  const float share = fast_reciprocal(static_cast<float>(args.logical_cols));
  float mean = 0;
  if (args.kind == NormKind::kLayer) {
    ONMT_EACH_OF_8(i) mean += values[i];
    mean = team_reduce(mean, Sum(), slots, team) * share;
  }
  values = centred(values, mean, 1, args.logical_cols - col);
  float squares = 0;
  ONMT_EACH_OF_8(i) squares += values[i] * values[i];
  squares = team_reduce(squares, Sum(), slots, team);
  if (!active) return;

  const float inverse_deviation = fast_inverse_root(squares * share + args.epsilon);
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

// A thread's inputs for one row; zeros past the last row or column.
template <DType kType>
struct NormRow {
  int row;
  bool active;
  Packed<kType> d_out, sum, d_sum;
  float mean, inverse_deviation;

  ONMT_DEVICE NormRow(const AddNormBackwardArgs& args, int row, int col)
      : row(row),
        active(row < args.sum.rows && col < args.sum.cols),
        d_out(fetch<kType>(args.d_out, row, col, active)),
        sum(fetch<kType>(args.sum, row, col, active)),
        d_sum(fetch_optional<kType>(args.d_sum, row, col, active)),
        mean(active ? args.statistics[2 * row] : 0.0F),
        inverse_deviation(active ? args.statistics[2 * row + 1] : 0.0F) {}
};

// The whole block must call it.
template <DType kType>
ONMT_DEVICE void norm_backward_row(const AddNormBackwardArgs& args, const TeamPlace& place,
                                   const NormRow<kType>& in, const Octet& gain,
                                   NormGradientSums& sums) {
  const int col = place.col;
  const OctetDropout dropout(args.dropout, in.row, col, in.active);
  const int logical_left = args.logical_cols - col;
  const Octet normalised = centred(unpack(in.sum), in.mean, in.inverse_deviation, logical_left);
  Octet gradient = unpack(in.d_out);
  sums.bias += gradient;
  float2 moments = {0, 0};
  ONMT_EACH_OF_8(i) {
    sums.gain[i] += gradient[i] * normalised[i];
    gradient[i] *= gain[i];
    moments.x += gradient[i];
    moments.y += gradient[i] * normalised[i];
  }
  moments = team_reduce(moments, Sum(), shared_memory<NormBackwardShared>().slots, place.team);
  if (!in.active) return;

  const float share = fast_reciprocal(static_cast<float>(args.logical_cols));
  const float shift = args.kind == NormKind::kLayer ? moments.x * share : 0.0F;
  gradient.add_scaled(normalised, -moments.y * share);
  gradient = centred(gradient, shift, in.inverse_deviation, logical_left) + unpack(in.d_sum);
  store(args.d_residual, in.row, col, pack<kType>(gradient));
  gradient = dropout(gradient);
  sums.branch_bias += gradient;
  if (args.d_branch) store(args.d_branch, in.row, col, pack<kType>(gradient));
}

// Each block is a slab of the parameter gradients' sums. The sums leave room for only kNormThreads
// threads on a multiprocessor, so the next row is fetched while this one is worked on.
template <DType kType>
ONMT_KERNEL(kNormThreads, 1)
add_norm_backward_kernel(AddNormBackwardArgs args, RowTeams teams, Matrix partials) {
  const TeamPlace place = own_place(teams);
  NormGradientSums sums;
  const int step = static_cast<int>(grid_blocks().x) * teams.count;
  const Octet gain = unpack(fetch<kType>(args.gain, 0, place.col, place.col < args.sum.cols));
  NormRow<kType> current(args, place.first_row, place.col);
#pragma unroll 1
  for (int first = block_x() * teams.count; first < args.sum.rows; first += step) {
    const NormRow<kType> next(args, current.row + step, place.col);
    norm_backward_row(args, place, current, gain, sums);
    current = next;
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
  const RowTeams teams = teams_for(args.sum.cols, kNormBackwardThreads);
  const int fitting = multiprocessors() * (kNormThreads / (teams.count * teams.threads()));
  return float_matrix(scratch, std::min(ceil_div(args.sum.rows, teams.count), fitting),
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
  const RowTeams teams = teams_for(args.sum.cols, kNormBackwardThreads);
  const Matrix partials = partials_of(args, scratch);
  launch("add_norm_backward", ONMT_FOR_DTYPE(add_norm_backward_kernel, args.sum.dtype),
         {dim3(partials.rows), teams.count * teams.threads(), sizeof(NormBackwardShared)}, stream,
         args, teams, partials);
  if (args.d_gain || args.d_bias || args.d_branch_bias) {
    add_partials(partials, args.sum.cols, {args.d_gain, args.d_bias, args.d_branch_bias}, stream);
  }
}

}  // namespace onmt::kernels

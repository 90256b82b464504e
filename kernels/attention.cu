// Attention over packed sentences: the choice of family, and the family that needs no Tensor Cores
// (fp32, Shaw's relative positions, very wide heads, the V100). See head_lanes.cuh for its thread
// mapping.
// Its backward pass is two kernels: the first gives d_q and `deltas`, fp32 [q.rows, query_heads],
// which hold out . d_out; the second gives d_k and d_v.
#include <algorithm>

#include "kernels/column_sums.cuh"
#include "kernels/head_lanes.cuh"
#include "kernels/launchers.h"

namespace onmt::kernels {
namespace {

constexpr int kRelativeSlabs = 256;
constexpr int kLeastHeadsPerRelativeSlab = 32;
constexpr int kMostBucketSlabs = 1024;

// `keys` is 0 for a padding row.
ONMT_DEVICE Query query_of(const AttentionArgs& args, const WarpJob& job, RowRange& keys) {
  const int sentence = args.queries.sentence[job.row];
  if (sentence < 0) return {job.row, job.head, 0, 0};
  const int position = job.row - args.queries.offsets[sentence];
  keys = sentence_rows(args.keys, sentence);
  return {job.row, job.head, position, args.causal ? min(position + 1, keys.count) : keys.count};
}

template <DType kType>
ONMT_KERNEL(kAttentionThreads, 4)
general_attention_kernel(AttentionArgs args) {
  const WarpJob job = own_job(args.heads.query_heads);
  if (job.row >= args.q.rows) return;
  RowRange keys = {};
  const Query query = query_of(args, job, keys);
  float log_sum_exp = 0;
  if (query.keys == 0) {
    HeadLanes<kType>(args.heads.stride).store_head(args.out, query.row, query.head, {});
  } else {
    log_sum_exp = attend<kType>(
        args, query, [&](int key) { return keys.first + key; },
        [&](int row) {
          return KeyRow{args.k, args.v, row};
        },
        [&](int key) { return weight_dropout(args.dropout, query.row, query.head, key); });
  }
  if (lane_index() == 0 && args.log_sum_exp != nullptr) {
    args.log_sum_exp[query.row * args.heads.query_heads + query.head] = log_sum_exp;
  }
}

// One query's side of the backward pass.
struct QueryState {
  HeadSlice q, d_out;
  float log_sum_exp;
  float delta;
};

// For one query and key: x is the gradient of the score, and y the weight after dropout.
template <DType kType>
ONMT_DEVICE float2 pair_gradient(const AttentionArgs& args, const Query& query,
                                 const QueryState& state, int key, const KeyAndValue& pair) {
  const HeadLanes<kType> lanes(args.heads.stride);
  const Scorer scorer(args.heads, args.position_bias, query.head);
  const float kept = weight_dropout(args.dropout, query.row, query.head, key);
  const float score = scorer(lanes.dot(state.q, pair.key), key - query.position);
  const float weight = fast_exp2(score - state.log_sum_exp * kLog2E);
  const float d_weight = lanes.dot(state.d_out, pair.value) * kept;
  return {weight * (d_weight - state.delta), weight * kept};
}

// The pair gradients of one query and head, summed by row of the relative table. Only the first and
// the last row are shared by several keys. The whole warp must make and finish it.
class RelativeTerms {
 public:
  ONMT_DEVICE RelativeTerms(float2* all_terms, int row_and_head, const PositionBias& bias)
      : last_(2 * bias.max_distance) {
    if (all_terms == nullptr) return;
    terms_ = all_terms + static_cast<std::ptrdiff_t>(row_and_head) * (last_ + 1);
    for (int row = lane_index(); row <= last_; row += kWarpSize) terms_[row] = {0, 0};
    sync_warp();
  }

  ONMT_DEVICE void add(int row, float2 term) {
    if (terms_ == nullptr) return;
    if (row == 0) {
      before_ = Sum()(before_, term);
    } else if (row == last_) {
      after_ = Sum()(after_, term);
    } else {
      terms_[row] = term;
    }
  }

  ONMT_DEVICE void finish() const {
    if (terms_ == nullptr) return;
    const float2 before = warp_reduce(before_, Sum());
    const float2 after = warp_reduce(after_, Sum());
    if (lane_index() != 0) return;
    terms_[last_] = after;
    terms_[0] = before;
  }

 private:
  int last_;
  float2* terms_ = nullptr;
  float2 before_ = {0, 0};
  float2 after_ = {0, 0};
};

// Where the backward pass keeps what it passes from kernel to kernel.
struct AttentionScratch {
  float* deltas = nullptr;
  float2* relative_terms = nullptr;  // see RelativeTerms
  Matrix relative_partials;
  BucketPartials buckets;
};

template <DType kType>
ONMT_DEVICE void sum_query_gradient(const AttentionBackwardArgs& backward,
                                    const AttentionScratch& scratch, const WarpJob& job, int slab) {
  const AttentionArgs& args = backward.forward;
  const HeadLanes<kType> lanes(args.heads.stride);
  RowRange keys = {};
  const Query query = query_of(args, job, keys);
  const int at = query.row * args.heads.query_heads + query.head;
  const int key_head = query.head / heads_per_key_head(args.heads);
  QueryState state = {lanes.fetch_head(args.q, query.row, query.head).unpacked(),
                      lanes.fetch_head(backward.d_out, query.row, query.head).unpacked(),
                      args.log_sum_exp[at], 0};
  state.delta =
      lanes.dot(state.d_out, lanes.fetch_head(args.out, query.row, query.head).unpacked());
  if (lane_index() == 0) scratch.deltas[at] = state.delta;

  RelativeTerms terms(scratch.relative_terms, at, args.position_bias);
  HeadSlice d_q;
#pragma unroll 1
  for (int first = 0; first < query.keys; first += lanes.teams()) {
    const int j = min(first + lanes.team(), query.keys - 1);
    const KeyAndValue pair = lanes.positioned(lanes.fetch_head(args.k, keys.first + j, key_head),
                                              lanes.fetch_head(args.v, keys.first + j, key_head),
                                              args.position_bias, j - query.position);
    float2 gradient = pair_gradient<kType>(args, query, state, j, pair);
    if (scratch.buckets.sums) {
      scratch.buckets.add(args.position_bias, slab, query.head, gradient.x, first - query.position,
                          min(lanes.teams(), query.keys - first), lanes.team_lanes());
    }
    if (j != first + lanes.team()) continue;
    gradient.x *= args.heads.scale;
    d_q.add_scaled(pair.key, gradient.x);
    if (lanes.leads_team())
      terms.add(relative_row(args.position_bias, j - query.position), gradient);
  }
  terms.finish();
  lanes.store_head(backward.d_q, query.row, query.head, lanes.across_teams(d_q, Sum()));
}

// A warp takes every `slabs`-th row of one head, so that there are only `slabs` partial sums.
template <DType kType>
ONMT_KERNEL(kAttentionThreads, 3)
general_query_gradient_kernel(AttentionBackwardArgs backward, AttentionScratch scratch, int slabs) {
  const auto [slab, head] = own_job(backward.forward.heads.query_heads);
  if (slab >= slabs) return;
#pragma unroll 1
  for (int row = slab; row < backward.forward.q.rows; row += slabs) {
    sum_query_gradient<kType>(backward, scratch, {row, head}, slab);
  }
}

// A warp owns a row of a key head, and its teams take the queries in turn.
template <DType kType>
ONMT_KERNEL(kAttentionThreads, 2)
general_key_gradient_kernel(AttentionBackwardArgs backward, const float* deltas) {
  const AttentionArgs& args = backward.forward;
  const auto [row, key_head] = own_job(args.heads.key_heads);
  if (row >= args.k.rows) return;
  const HeadLanes<kType> lanes(args.heads.stride);
  const int sentence = args.keys.sentence[row];
  const int j = sentence < 0 ? 0 : row - args.keys.offsets[sentence];
  const RowRange queries = sentence < 0 ? RowRange() : sentence_rows(args.queries, sentence);
  const auto k = lanes.fetch_head(args.k, row, key_head);
  const auto v = lanes.fetch_head(args.v, row, key_head);
  const int sharing = heads_per_key_head(args.heads);
  HeadSlice d_k;
  HeadSlice d_v;
#pragma unroll 1
  for (int head = key_head * sharing; head < (key_head + 1) * sharing; ++head) {
#pragma unroll 1
    for (int first = args.causal ? j : 0; first < queries.count; first += lanes.teams()) {
      const int i = min(first + lanes.team(), queries.count - 1);
      const Query query = {queries.first + i, head, i, 1};
      const int at = query.row * args.heads.query_heads + head;
      const QueryState state = {lanes.fetch_head(args.q, query.row, head).unpacked(),
                                lanes.fetch_head(backward.d_out, query.row, head).unpacked(),
                                args.log_sum_exp[at], deltas[at]};
      const float2 gradient = pair_gradient<kType>(
          args, query, state, j, lanes.positioned(k, v, args.position_bias, j - i));
      if (i != first + lanes.team()) continue;
      d_k.add_scaled(state.q, gradient.x * args.heads.scale);
      d_v.add_scaled(state.d_out, gradient.y);
    }
  }
  lanes.store_head(backward.d_k, row, key_head, lanes.across_teams(d_k, Sum()));
  lanes.store_head(backward.d_v, row, key_head, lanes.across_teams(d_v, Sum()));
}

// One thread per octet of the relative table and slab. The slabs take the rows and heads in turn.
ONMT_KERNEL(kFlatThreads, 4)
relative_gradient_kernel(AttentionBackwardArgs backward, const float2* terms, Matrix partials) {
  const AttentionArgs& args = backward.forward;
  const auto [slab, flat_col] = own_octet(partials.cols);
  if (slab >= partials.rows) return;
  const int heads = args.heads.query_heads;
  const int table_rows = 2 * args.position_bias.max_distance + 1;
  const int table_row = flat_col / args.heads.stride;
  Octet sum;
#pragma unroll 1
  for (int at = slab; at < args.q.rows * heads; at += partials.rows) {
    const float2 term = terms[static_cast<std::ptrdiff_t>(at) * table_rows + table_row];
    if (term.x == 0 && term.y == 0) continue;
    const int col = at % heads * args.heads.stride + flat_col % args.heads.stride;
    sum.add_scaled(read(args.q, at / heads, col), term.x);
    sum.add_scaled(read(backward.d_out, at / heads, col), term.y);
  }
  store(partials, slab, flat_col, pack<DType::kF32>(sum));
}

// Lays the scratch out from `memory` on, and returns its size.
std::size_t lay_out(const AttentionBackwardArgs& backward, void* memory,
                    AttentionScratch& scratch) {
  const AttentionArgs& args = backward.forward;
  const bool tensor_cores = attention_uses_tensor_cores(args);
  const int heads = args.q.rows * args.heads.query_heads;
  std::size_t bytes = 0;
  const auto take = [&](std::size_t floats) {
    void* const first = memory == nullptr ? nullptr : static_cast<char*>(memory) + bytes;
    bytes += floats * sizeof(float);
    return first;
  };
  const auto take_matrix = [&](int rows, int cols) {
    return float_matrix(take(static_cast<std::size_t>(rows) * cols), rows, cols);
  };
  if (!tensor_cores) scratch.deltas = static_cast<float*>(take(heads));
  if (backward.d_relative_table) {
    const int table_rows = 2 * args.position_bias.max_distance + 1;
    scratch.relative_terms = static_cast<float2*>(take(std::size_t{2} * heads * table_rows));
    scratch.relative_partials =
        take_matrix(std::min(ceil_div(heads, kLeastHeadsPerRelativeSlab), kRelativeSlabs),
                    table_rows * args.heads.stride);
  }
  if (backward.d_bucket_table) {
    scratch.buckets.sums = take_matrix(
        tensor_cores ? tensor_core_bucket_slabs(args) : std::min(args.q.rows, kMostBucketSlabs),
        args.heads.query_heads * backward.d_bucket_table.rows);
  }
  return bytes;
}

void general_attention_backward(const AttentionBackwardArgs& args, const AttentionScratch& scratch,
                                cudaStream_t stream) {
  const AttentionArgs& forward = args.forward;
  const int slabs = scratch.buckets.sums ? scratch.buckets.sums.rows : forward.q.rows;
  launch("general_query_gradient", ONMT_FOR_DTYPE(general_query_gradient_kernel, forward.q.dtype),
         warp_per_head(slabs, forward.heads.query_heads), stream, args, scratch, slabs);
  launch("general_key_gradient", ONMT_FOR_DTYPE(general_key_gradient_kernel, forward.q.dtype),
         warp_per_head(forward.k.rows, forward.heads.key_heads), stream, args, scratch.deltas);
  if (!args.d_relative_table) return;
  const Matrix& partials = scratch.relative_partials;
  launch("relative_gradient", relative_gradient_kernel,
         thread_per_octet(partials.rows, partials.cols), stream, args, scratch.relative_terms,
         partials);
  add_partials(partials, partials.cols, {args.d_relative_table}, stream);
}

}  // namespace

bool attention_uses_tensor_cores(const AttentionArgs& args) {
  return args.q.dtype != DType::kF32 && args.heads.stride <= kMaxTensorCoreHeadStride &&
         !args.position_bias.relative_table && architecture() >= 75;
}

void attention(const AttentionArgs& args, cudaStream_t stream) {
  if (attention_uses_tensor_cores(args)) return tensor_core_attention(args, stream);
  launch("general_attention", ONMT_FOR_DTYPE(general_attention_kernel, args.q.dtype),
         warp_per_head(args.q.rows, args.heads.query_heads), stream, args);
}

std::size_t scratch_bytes(const AttentionBackwardArgs& args) {
  AttentionScratch unused;
  return lay_out(args, nullptr, unused);
}

void attention_backward(const AttentionBackwardArgs& args, void* scratch, cudaStream_t stream) {
  AttentionScratch parts;
  lay_out(args, scratch, parts);
  const Matrix& sums = parts.buckets.sums;
  if (sums) cudaMemsetAsync(sums.data, 0, sums.elements() * sizeof(float), stream);
  if (attention_uses_tensor_cores(args.forward)) {
    tensor_core_attention_backward(args, parts.buckets, stream);
  } else {
    general_attention_backward(args, parts, stream);
  }
  if (!sums) return;
  add_partials(sums, sums.cols, {.first = args.d_bucket_table, .column_major = true}, stream);
}

}  // namespace onmt::kernels

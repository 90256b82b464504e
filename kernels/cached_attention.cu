// Attention for one decoding step; see head_lanes.cuh for the thread mapping.
#include "kernels/head_lanes.cuh"
#include "kernels/launchers.h"

namespace onmt::kernels {
namespace {

ONMT_DEVICE int cache_row(const CachedAttentionArgs& args, int row, int key) {
  if (args.first_keys != nullptr) return args.first_keys[row] + key;
  return args.key_slots[static_cast<std::ptrdiff_t>(row) * args.slots_per_row + key];
}

// One thread per octet of the new keys.
template <DType kType>
ONMT_KERNEL(kFlatThreads, 4)
append_to_cache_kernel(CachedAttentionArgs args) {
  const auto [row, col] = own_octet(args.new_k.cols);
  if (row >= args.q.rows) return;
  const auto key = fetch<kType>(args.new_k, row, col);
  const auto value = fetch<kType>(args.new_v, row, col);
  const int count = args.key_counts[row];
  if (count == 0) return;
  const int slot = cache_row(args, row, count - 1);
  store(args.k, slot, col, key);
  store(args.v, slot, col, value);
}

template <DType kType>
ONMT_KERNEL(kAttentionThreads, 4)
cached_attention_kernel(CachedAttentionArgs args) {
  const WarpJob job = own_job(args.heads.query_heads);
  if (job.unit >= args.q.rows) return;
  const int count = args.key_counts[job.unit];
  if (count == 0) {
    HeadLanes<kType>(args.heads.stride).store_head(args.out, job.unit, job.head, {});
    return;
  }
  attend<kType>(
      args, {job.unit, job.head, count - 1, count},
      [&](int key) { return cache_row(args, job.unit, key); }, [](int) { return 1.0F; });
}

// Calls visit(key, score) in the team whose turn that key is.
template <DType kType, typename Visit>
ONMT_DEVICE void visit_scores(const CachedAttentionArgs& args, const Query& query, Visit visit) {
  const HeadLanes<kType> lanes(args.heads.stride);
  const int key_head = query.head / heads_per_key_head(args.heads);
  const Scorer scorer(args.heads, args.position_bias, query.head);
  const HeadSlice q = lanes.fetch_head(args.q, query.row, query.head).unpacked();
#pragma unroll 1
  for (int first = 0; first < query.keys; first += lanes.teams()) {
    const int j = min(first + lanes.team(), query.keys - 1);
    const auto k = lanes.fetch_head(args.k, cache_row(args, query.row, j), key_head);
    const HeadSlice key = lanes.positioned(k, {}, args.position_bias, j - query.position).key;
    const float score = scorer(lanes.dot(q, key), j - query.position);
    if (j == first + lanes.team()) visit(j, score);
  }
}

// One warp per row takes the heads in turn, so each weight has one writer.
template <DType kType>
ONMT_KERNEL(kAttentionThreads, 4)
mean_weights_kernel(CachedAttentionArgs args) {
  const int row = own_job(1).unit;
  if (row >= args.q.rows) return;
  const HeadLanes<kType> lanes(args.heads.stride);
  const int count = args.key_counts[row];
  float* weights = args.weights.row<float>(row);
  for (int key = lane_index(); key < args.weights.cols; key += kWarpSize) weights[key] = 0;
  sync_warp();
  if (count == 0) return;
#pragma unroll 1
  for (int head = 0; head < args.weight_heads; ++head) {
    const Query query = {row, head, count - 1, count};
    RunningSoftmax softmax;
    visit_scores<kType>(args, query, [&](int, float score) {
      softmax.raise_peak(score);
      softmax.add(score);
    });
    lanes.merge(softmax);
    const float share = 1 / (softmax.mass * static_cast<float>(args.weight_heads));
    visit_scores<kType>(args, query, [&](int key, float score) {
      if (lanes.leads_team()) weights[key] += fast_exp2(score - softmax.peak) * share;
    });
  }
}

}  // namespace

void cached_attention(const CachedAttentionArgs& args, cudaStream_t stream) {
  const DType dtype = args.q.dtype;
  if (args.new_k) {
    launch("append_to_cache", ONMT_FOR_DTYPE(append_to_cache_kernel, dtype),
           thread_per_octet(args.q.rows, args.new_k.cols), stream, args);
  }
  launch("cached_attention", ONMT_FOR_DTYPE(cached_attention_kernel, dtype),
         warp_per_head(args.q.rows, args.heads.query_heads), stream, args);
  if (args.weights) {
    launch("mean_weights", ONMT_FOR_DTYPE(mean_weights_kernel, dtype),
           warp_per_head(args.q.rows, 1), stream, args);
  }
}

}  // namespace onmt::kernels

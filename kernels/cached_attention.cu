// Attention for one decoding step; see head_lanes.cuh for the thread mapping.
#include "kernels/head_lanes.cuh"
#include "kernels/launchers.h"

namespace onmt::kernels {
namespace {

ONMT_DEVICE int cache_row(const CachedAttentionArgs& args, int row, int key) {
  if (args.first_keys != nullptr) return args.first_keys[row] + key;
  return args.key_slots[static_cast<std::ptrdiff_t>(row) * args.slots_per_row + key];
}

// The first query head of each key head does it. No warp reads the new slot in this launch.
template <DType kType>
ONMT_DEVICE void append_to_cache(const CachedAttentionArgs& args, const Query& query) {
  const int sharing = heads_per_key_head(args.heads);
  if (query.head % sharing != 0) return;
  const int slot = cache_row(args, query.row, query.position);
  for (int col = lane_index() * kOctet; col < args.heads.stride; col += kWarpSize * kOctet) {
    const int at = query.head / sharing * args.heads.stride + col;
    const auto key = fetch<kType>(args.new_k, query.row, at);
    const auto value = fetch<kType>(args.new_v, query.row, at);
    store(args.k, slot, at, key);
    store(args.v, slot, at, value);
  }
}

template <DType kType>
ONMT_KERNEL(kAttentionThreads, 4)
cached_attention_kernel(CachedAttentionArgs args) {
  constexpr int kNewKey = -1;
  const WarpJob job = own_job(args.heads.query_heads);
  if (job.row >= args.q.rows) return;
  const int count = args.key_counts[job.row];
  if (count == 0) {
    HeadLanes<kType>(args.heads.stride).store_head(args.out, job.row, job.head, {});
    return;
  }
  const Query query = {job.row, job.head, count - 1, count};
  attend<kType>(
      args, query,
      [&](int key) {
        return args.new_k && key == query.position ? kNewKey : cache_row(args, job.row, key);
      },
      [&](int slot) {
        return slot == kNewKey ? KeyRow{args.new_k, args.new_v, job.row}
                               : KeyRow{args.k, args.v, slot};
      },
      [](int) { return 1.0F; });
  if (args.new_k) append_to_cache<kType>(args, query);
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
  const int row = own_job(1).row;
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
  launch("cached_attention", ONMT_FOR_DTYPE(cached_attention_kernel, dtype),
         warp_per_head(args.q.rows, args.heads.query_heads), stream, args);
  if (args.weights) {
    launch("mean_weights", ONMT_FOR_DTYPE(mean_weights_kernel, dtype),
           warp_per_head(args.q.rows, 1), stream, args);
  }
}

}  // namespace onmt::kernels

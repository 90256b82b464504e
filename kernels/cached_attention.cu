// Attention for one decoding step; see head_lanes.cuh for the thread mapping.
#include <algorithm>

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

// Attention to sources that several rows share. A block takes one head of one source, and each of
// its warps a row. The block copies the source's keys and values to shared memory a tile at a
// time, so that they leave global memory once however many beams there are.
constexpr int kMostSharingWarps = kMostDeviceBeams;

struct SourceTile {
  static constexpr int kWords = 768;
  // After each key and value, so that two neighbouring teams read different banks.
  static constexpr int kGapWords = 4;
  static_assert(kWords >= 2 * kMaxHeadStride * sizeof(float) / sizeof(Words4) + kGapWords);

  Words4 words[kWords];
};

template <DType kType>
class SharedSource {
 public:
  ONMT_DEVICE SharedSource(const CachedAttentionArgs& args, int first_row, int head)
      : args_(args),
        tile_(shared_memory<SourceTile>()),
        first_key_(args.first_keys[first_row]),
        first_col_(head / heads_per_key_head(args.heads) * args.heads.stride),
        octets_(args.heads.stride / kOctet) {}

  ONMT_DEVICE int tile_keys() const { return SourceTile::kWords / words_per_key(); }

  // The whole block must call it.
  ONMT_DEVICE void load(int first, int count) const {
    sync_block();
#pragma unroll 2
    for (int at = thread_index(); at < count * octets_; at += block_threads()) {
      const int key = at / octets_;
      const int col = at % octets_ * kOctet;
      const auto k = fetch<kType>(args_.k, first_key_ + first + key, first_col_ + col);
      const auto v = fetch<kType>(args_.v, first_key_ + first + key, first_col_ + col);
      *octet_at(key, col) = k;
      *octet_at(key, args_.heads.stride + col) = v;
    }
    sync_block();
  }

  // A lane's share of a key of the tile, or of its value.
  ONMT_DEVICE PackedSlice<kType> slice(const HeadLanes<kType>& lanes, int key, bool value) const {
    const int stride = args_.heads.stride;
    const int offset = value ? stride : 0;
    PackedSlice<kType> slice;
    if (lanes.low_col() < stride) slice.low = *octet_at(key, offset + lanes.low_col());
    if (lanes.high_col() < stride) slice.high = *octet_at(key, offset + lanes.high_col());
    return slice;
  }

 private:
  static constexpr int kParts = Packed<kType>::kParts;

  ONMT_DEVICE int words_per_key() const {
    return 2 * octets_ * kParts + SourceTile::kGapWords;
  }
  ONMT_DEVICE Packed<kType>* octet_at(int key, int col) const {
    return reinterpret_cast<Packed<kType>*>(
        &tile_.words[key * words_per_key() + col / kOctet * kParts]);
  }

  const CachedAttentionArgs& args_;
  SourceTile& tile_;
  int first_key_;
  int first_col_;
  int octets_;
};

template <DType kType>
ONMT_KERNEL(kMostSharingWarps* kWarpSize, 1)
shared_source_attention_kernel(CachedAttentionArgs args) {
  const int head = block_x() % args.heads.query_heads;
  const int first_row = block_x() / args.heads.query_heads * args.rows_per_source;
  const int beam = block_y() * kMostSharingWarps + uniform_warp_index();
  const int row = first_row + beam;
  const bool has_row = beam < args.rows_per_source && row < args.q.rows;
  const int keys = args.key_counts[first_row];
  const HeadLanes<kType> lanes(args.heads.stride);
  const SharedSource<kType> source(args, first_row, head);
  const Scorer scorer(args.heads, args.position_bias, head);
  const auto q = lanes.fetch_head(args.q, row, head, has_row);
  RunningSoftmax softmax;
  HeadSlice out;
#pragma unroll 1
  for (int tile = 0; tile < keys; tile += source.tile_keys()) {
    const int count = min(source.tile_keys(), keys - tile);
    source.load(tile, count);
#pragma unroll 1
    for (int first = 0; has_row && first < count; first += lanes.teams()) {
      const int j = min(first + lanes.team(), count - 1);  // spare teams repeat the last key
      const int distance = tile + j - (keys - 1);
      const auto [key, value] =
          lanes.positioned(source.slice(lanes, j, false), source.slice(lanes, j, true),
                           args.position_bias, distance);
      const float score = scorer(lanes.dot(q.unpacked(), key), distance);
      if (j != first + lanes.team()) continue;
      out *= softmax.raise_peak(score);
      out.add_scaled(value, softmax.add(score));
    }
  }
  if (!has_row) return;
  if (keys > 0) out *= lanes.merge(softmax);
  lanes.store_head(args.out, row, head, lanes.across_teams(out, Sum()));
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
  if (args.first_keys != nullptr && args.rows_per_source > 1) {
    const dim3 blocks(ceil_div(args.q.rows, args.rows_per_source) * args.heads.query_heads,
                      ceil_div(args.rows_per_source, kMostSharingWarps));
    const int warps = std::min(args.rows_per_source, kMostSharingWarps);
    launch("shared_source_attention", ONMT_FOR_DTYPE(shared_source_attention_kernel, dtype),
           {blocks, warps * kWarpSize, sizeof(SourceTile)}, stream, args);
  } else {
    launch("cached_attention", ONMT_FOR_DTYPE(cached_attention_kernel, dtype),
           warp_per_head(args.q.rows, args.heads.query_heads), stream, args);
  }
  if (args.weights) {
    launch("mean_weights", ONMT_FOR_DTYPE(mean_weights_kernel, dtype),
           warp_per_head(args.q.rows, 1), stream, args);
  }
}

}  // namespace onmt::kernels

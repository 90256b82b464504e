// What the attention kernels share.
#pragma once

#include "kernels/threads.cuh"
#include "onmt/backend/attention_ops.h"

// What the two attention families share. Neither stores a matrix of weights in global memory, and
// in both every sum has one owner, so there are no atomics. Scores are kept in base 2.
namespace onmt::kernels {

inline constexpr int kAttentionWarps = 4;
inline constexpr int kAttentionThreads = kAttentionWarps * kWarpSize;

struct RowRange {
  int first;
  int count;

  ONMT_DEVICE RowRange from(int position) const { return {first + position, count - position}; }
};

ONMT_DEVICE RowRange sentence_rows(const SeqLayout& layout, int sentence) {
  const int first = layout.offsets[sentence];
  return {first, layout.offsets[sentence + 1] - first};
}

ONMT_DEVICE int heads_per_key_head(const HeadShape& heads) {
  return heads.query_heads / heads.key_heads;
}

// The row of Shaw's table, or the index into T5's buckets.
ONMT_DEVICE int relative_row(const PositionBias& bias, int key_minus_query) {
  return min(max(key_minus_query, -bias.max_distance), bias.max_distance) + bias.max_distance;
}

ONMT_DEVICE int bucket_of(const PositionBias& bias, int key_minus_query) {
  return bias.buckets[relative_row(bias, key_minus_query)];
}

// Turns q . k into a score.
class Scorer {
 public:
  ONMT_DEVICE Scorer(const HeadShape& heads, const PositionBias& bias, int head)
      : bias_(bias),
        head_(head),
        scale_(heads.scale * kLog2E),
        slope_(bias.alibi_slopes == nullptr ? 0.0F : bias.alibi_slopes[head] * kLog2E) {}

  ONMT_DEVICE float operator()(float product, int key_minus_query) const {
    const float score = without_bucket(product, static_cast<float>(key_minus_query));
    return bias_.bucket_table ? score + bucket_term(key_minus_query) : score;
  }

  ONMT_DEVICE float without_bucket(float product, float key_minus_query) const {
    return product * scale_ - slope_ * fabsf(key_minus_query);
  }
  ONMT_DEVICE float bucket_term(int key_minus_query) const {
    return read_one(bias_.bucket_table, bucket_of(bias_, key_minus_query), head_) * kLog2E;
  }

 private:
  const PositionBias& bias_;
  int head_;
  float scale_;
  float slope_;
};

// Partial sums of the gradient of T5's table, fp32 [slabs, query heads * buckets], which start as
// zero. Each slab of a head belongs to one warp, and each bucket of that to one lane.
struct BucketPartials {
  Matrix sums;  // absent if the gradient is not wanted

  // Lane i * lane_step holds the gradient of the scores at distance first + i, for i below
  // `count`. The whole warp must call it.
  ONMT_DEVICE void add(const PositionBias& bias, int slab, int head, float gradient, int first,
                       int count, int lane_step) const {
    const int buckets = bias.bucket_table.rows;
#pragma unroll 1
    for (int base = 0; base < buckets; base += kWarpSize) {
      const int own = base + lane_index();
      float sum = 0;
#pragma unroll 1
      for (int i = 0; i < count; ++i) {
        const float term = shuffle_from(gradient, i * lane_step);
        if (bucket_of(bias, first + i) == own) sum += term;
      }
      if (own < buckets) sums.row<float>(slab)[head * buckets + own] += sum;
    }
  }
};

inline constexpr int kMaxTensorCoreHeadStride = 128;

void tensor_core_attention(const AttentionArgs& args, cudaStream_t stream);
int tensor_core_bucket_slabs(const AttentionArgs& args);
void tensor_core_attention_backward(const AttentionBackwardArgs& args,
                                    const BucketPartials& partials, cudaStream_t stream);

}  // namespace onmt::kernels

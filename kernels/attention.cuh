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

// Turns q . k into a score.
class Scorer {
 public:
  ONMT_DEVICE Scorer(const HeadShape& heads, const PositionBias& bias, int head)
      : scale_(heads.scale * kLog2E),
        slope_(bias.alibi_slopes == nullptr ? 0.0F : bias.alibi_slopes[head] * kLog2E) {}

  template <typename Distance>
  ONMT_DEVICE float operator()(float product, Distance key_minus_query) const {
    return product * scale_ - slope_ * fabsf(static_cast<float>(key_minus_query));
  }

 private:
  float scale_;
  float slope_;
};

inline constexpr int kMaxTensorCoreHeadStride = 128;

void tensor_core_attention(const AttentionArgs& args, cudaStream_t stream);
void tensor_core_attention_backward(const AttentionBackwardArgs& args, cudaStream_t stream);

}  // namespace onmt::kernels

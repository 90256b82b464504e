#pragma once

#include "kernels/threads.cuh"
#include "onmt/backend/attention_ops.h"

// What the two attention families share. Both give each warp work of its own, need neither shared
// memory nor barriers, and never store a matrix of weights. Scores are kept in base 2.
//
// Each backward pass is two kernels, so that every sum has one owner: the first gives d_q and
// `deltas`, fp32 [q.rows, query_heads], which hold out . d_out; the second gives d_k and d_v.
namespace onmt::kernels {

inline constexpr int kAttentionWarps = 4;
inline constexpr int kAttentionThreads = kAttentionWarps * kWarpSize;

// One warp per unit (a row, or a tile's worth of rows) and head. Heads vary fastest, so the warps
// of a block read neighbouring memory and finish together.
inline Geometry warp_per_head(int units, int heads) {
  return {dim3(ceil_div(units * heads, kAttentionWarps)), kAttentionThreads};
}

struct WarpJob {
  int unit;  // past the last one for the last block's spare warps
  int head;
};

ONMT_DEVICE WarpJob own_job(int heads) {
  const int warp = block_x() * kAttentionWarps + uniform_warp_index();
  return {warp / heads, warp % heads};
}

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
void tensor_core_attention_backward(const AttentionBackwardArgs& args, float* deltas,
                                    cudaStream_t stream);

}  // namespace onmt::kernels

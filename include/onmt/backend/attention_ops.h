// Arguments of the attention operations.
#pragma once

#include <cstdint>

#include "onmt/backend/dropout.h"
#include "onmt/backend/matrix.h"

// The conventions are those of layer_ops.h.
namespace onmt {

inline constexpr int kMaxHeadStride = 512;

// Heads are column ranges of `stride` columns, of which the padding is zero. Query head h reads
// key and value head h / (query_heads / key_heads).
struct HeadShape {
  int query_heads = 0;
  int key_heads = 0;
  int stride = 0;
  float scale = 1;  // usually 1 / sqrt(logical head size)
};

// Position terms for a query at position i and a key at position j. At most one is present.
struct PositionBias {
  // ALiBi (Press et al. 2022), fp32 [query_heads]: the score gains -slope * |i - j|.
  const float* alibi_slopes = nullptr;
  // Shaw et al. 2018, [at least 2 * max_distance + 1, stride], shared by all heads. Row
  // clamp(j - i, -max_distance, max_distance) + max_distance is added to the key and the value.
  Matrix relative_table;
  int max_distance = 0;
  // T5 (Raffel et al. 2020), [buckets, at least query_heads]: after scaling, the score of head h
  // gains bucket_table(buckets[clamp(j - i, -max_distance, max_distance) + max_distance], h).
  Matrix bucket_table;
  const std::int32_t* buckets = nullptr;  // [2 * max_distance + 1]
};

// Query sentence s attends to key sentence s: out = dropout(softmax(scale * q . k + bias)) v.
// Padding rows of `out` become zero.
struct AttentionArgs {
  Matrix q, k, v;
  SeqLayout queries, keys;
  HeadShape heads;
  bool causal = false;
  PositionBias position_bias;
  Dropout dropout;
  Matrix out;
  float* log_sum_exp = nullptr;  // optional [q.rows, query_heads], which backward needs
};

// Padding rows of the three gradients become zero.
struct AttentionBackwardArgs {
  AttentionArgs forward;
  Matrix d_out;
  Matrix d_q, d_k, d_v;
  Matrix d_relative_table;
  Matrix d_bucket_table;
};

// One decoding step: row r of `q` attends to key_counts[r] rows of `k` and `v`. A row with no keys
// is padding and gives zeros. For position terms its position is key_counts[r] - 1.
struct CachedAttentionArgs {
  Matrix q;
  Matrix k, v;
  HeadShape heads;
  PositionBias position_bias;
  const std::int32_t* key_counts = nullptr;  // [q.rows]
  // Exactly one of these says where key j of row r is: at first_keys[r] + j (a source sentence,
  // shared by its beams), or at key_slots[r * slots_per_row + j] (a cache that beams share).
  const std::int32_t* first_keys = nullptr;
  const std::int32_t* key_slots = nullptr;
  int slots_per_row = 0;
  // Optional, with key_slots: row r of each is first stored as the last key and value of row r.
  Matrix new_k, new_v;
  Matrix out;
  // Optional fp32 [q.rows, at least the largest count]: the mean weight of the first
  // `weight_heads` heads on each key, then zeros.
  Matrix weights;
  int weight_heads = 0;
  // With first_keys: rows from each multiple of this to the next have the same keys, which a back
  // end may then read once for all of them.
  int rows_per_source = 1;
};

}  // namespace onmt

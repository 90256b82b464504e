// Self-attention, cross-attention and feed-forward sublayers.
#pragma once

#include <memory>

#include "model/declarer.h"
#include "onmt/model/tensor_names.h"
#include "onmt/model/transformer.h"

namespace onmt {

// What a stack's sublayers see besides their input.
struct StackInputs {
  SeqBatch batch;
  // A decoder has either these two, for teacher forcing, or `step`.
  Var memory;
  SeqLayout source;
  const DecodeStep* step = nullptr;
};

class Sublayer {
 public:
  virtual ~Sublayer() = default;
  virtual Branch apply(const Pass& pass, const Var& in, const StackInputs& inputs) const = 0;
};

// `bucket_table` is optional, and shared by the stack's layers.
std::unique_ptr<Sublayer> make_self_attention(Declarer& declarer, const AttentionNames& names,
                                              int layer, bool causal, Param bucket_table);
// Its keys and values are part `layer` of the memory, which one GEMM makes for all layers.
std::unique_ptr<Sublayer> make_cross_attention(Declarer& declarer, const AttentionNames& names,
                                               int layer);
std::unique_ptr<Sublayer> make_feed_forward(Declarer& declarer, const FeedForwardNames& names);

}  // namespace onmt

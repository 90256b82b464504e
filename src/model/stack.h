// An encoder or a decoder: an embedding and its sublayers.
#pragma once

#include <memory>
#include <optional>
#include <vector>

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

// An encoder or a decoder: an embedding, then sublayers joined by residual sums and norms.
//
// Either way a norm follows each sum, so one fused operation does both. Under post-norm it is the
// sublayer's own norm, and its result is the residual stream. Under pre-norm it is the next
// sublayer's (or the final one), and the stream goes on from the sum.
class Stack {
 public:
  Stack() = default;
  Stack(Declarer& declarer, const StackNames& names, const Embedding& embedding);

  Var apply(const Pass& pass, const StackInputs& inputs) const;

 private:
  struct Stage {
    std::unique_ptr<Sublayer> sublayer;
    Norm norm_after;
    std::uint32_t site = 0;
  };

  bool post_norm_ = false;
  Embedding embedding_;
  std::uint32_t embedding_site_ = 0;
  std::optional<Norm> embedding_norm_, first_norm_;
  std::vector<Stage> stages_;
  float final_scale_ = 1;
  std::optional<std::uint32_t> final_site_;  // if the result gets dropout
};

}  // namespace onmt

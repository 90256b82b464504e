// The encoder-decoder Transformer, for training and decoding.
#pragma once

#include <cstdint>
#include <memory>

#include "onmt/model/config.h"
#include "onmt/nn/ops.h"

namespace onmt {

// Parts that training leaves as they are. A tied embedding is frozen if either side asks.
struct Frozen {
  bool encoder = false;  // its layers, not its embedding
  bool decoder = false;
  bool source_embedding = false;
  bool target_embedding = false;
  LoraOptions lora;  // adapts what the above leave, and freezes it
};

// The mean weights of the first `heads` heads of one layer's attention to the source.
struct AttentionProbe {
  int layer = 0;
  int heads = 0;
  Matrix weights;  // fp32 [rows, at least the longest source]; absent when not wanted
};

// One token for each of `rows` hypotheses, a multiple of 8. The arrays are on the device and have
// one entry per row; padding rows have id -1, position 0 and both counts 0. The caller owns the
// memory and the cache, and decides which rows and slots of them a hypothesis uses.
struct DecodeStep {
  int rows = 0;
  const std::int32_t* ids = nullptr;
  const std::int32_t* positions = nullptr;

  // [dec_layers * slots, cache_cols()]; a slot holds one token's keys and values in every layer.
  Matrix cache;
  const std::int32_t* key_counts = nullptr;  // position + 1
  // [rows, slots_per_row]: the slots of the hypothesis's tokens. This step fills the last.
  const std::int32_t* key_slots = nullptr;
  int slots_per_row = 0;

  Matrix memory;                                // rows that `remember` wrote
  const std::int32_t* source_first = nullptr;   // the source's first row in `memory`
  const std::int32_t* source_counts = nullptr;  // its length

  AttentionProbe probes[2];  // if both are present, their layers may be the same
  int rows_per_source = 1;   // see CachedAttentionArgs
};

// The model's structure, without weights or state: one object serves all threads and devices.
// `store().tensors()` lists every tensor of a checkpoint, by the names in tensor_names.h.
class Transformer {
 public:
  explicit Transformer(const ModelConfig& config, const Frozen& frozen = {});
  ~Transformer();
  Transformer(Transformer&&) noexcept;
  Transformer& operator=(Transformer&&) noexcept;

  const ModelConfig& config() const;
  const ParamStore& store() const;
  // The output layer, for a loss over the result of `decode`.
  const Linear& generator() const;

  // Adds the position terms for sentences of up to `positions` tokens (or as many as were learned).
  Weights weights(Backend& backend, ParamViews params, int positions) const;

  // [source rows, padded width].
  Var encode(const Pass& pass, const SeqBatch& source) const;
  // Teacher forcing: [target rows, padded width].
  Var decode(const Pass& pass, const Var& encoded, const SeqBatch& source,
             const SeqBatch& target) const;
  // Both of these and the loss against target.next_ids. `args` gives the smoothing and where the
  // results go. With a tape, the caller then runs it backward.
  void loss(const Pass& pass, const SeqBatch& source, const SeqBatch& target,
            OutputLossArgs args) const;
  // The same with R-Drop. The passes have one tape, and differ only in their view.
  void twin_loss(const Pass& first, const Pass& second, const SeqBatch& source,
                 const SeqBatch& target, TwinLossArgs args) const;

  // Step-by-step decoding. `remember` writes all layers' keys and values of a source batch to
  // `memory`, [source rows, memory_cols()].
  int memory_cols() const;
  int cache_cols() const;
  void remember(const Pass& pass, const SeqBatch& source, const Matrix& memory) const;
  Var decode_step(const Pass& pass, const DecodeStep& step) const;
  // Writes or adds to `out`, [rows, padded target vocabulary] in the back end's dtype.
  void logits(const Pass& pass, const Var& hidden, const Matrix& out,
              bool accumulate = false) const;
  // The same for a list of words per row. `args` has all but the hidden states and the parameters.
  void shortlist_logits(const Pass& pass, const Var& hidden, ShortlistLogitsArgs args) const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace onmt

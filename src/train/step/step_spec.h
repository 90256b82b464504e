// What a TrainStep needs to know: a model and a recipe, but no corpus and no run.
#pragma once

#include <optional>

#include "onmt/text/codec.h"
#include "onmt/train/options.h"

namespace onmt {

struct StepSpec {
  const Transformer& model;  // must outlive the TrainStep
  TokenId decoder_start = 0;
  TokenId target_end = 0;
  int max_length = 0;  // tokens of the longest sentence
  OptimizerOptions optimizer;
  LearningOptions learning;
  double loss_scale = 0;  // for fp16; 0 adapts it
  // Each rank keeps and updates only its share of the fp32 weights and the optimiser's state.
  bool sharded = false;
  // Large enough for full bandwidth, and small enough that most of the exchange overlaps backward.
  std::size_t bucket_elements = std::size_t{1} << 22;
  // Whether an update's first micro-batch overwrites the projections' gradients, which are then
  // never zeroed. Unset, it does where that saves time. It changes no result.
  std::optional<bool> overwrite_gradients;

  static StepSpec of(const Transformer& model, const SpecialIds& ids, const TrainOptions& options) {
    return {.model = model,
            .decoder_start = ids.decoder_start,
            .target_end = ids.target_end,
            .max_length = options.data.batch.max_train_length,
            .optimizer = options.optimizer,
            .learning = options.learning,
            .loss_scale = options.run.loss_scale};
  }
};

}  // namespace onmt

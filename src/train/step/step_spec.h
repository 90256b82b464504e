// What a TrainStep needs to know: a model and a recipe, but no corpus and no run.
#pragma once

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
  AttentionProvider attention = AttentionProvider::kAuto;

  static StepSpec of(const Transformer& model, const SpecialIds& ids, const TrainOptions& options) {
    return {.model = model,
            .decoder_start = ids.decoder_start,
            .target_end = ids.target_end,
            .max_length = options.data.batch.max_train_length,
            .optimizer = options.optimizer,
            .learning = options.learning,
            .loss_scale = options.run.loss_scale,
            .attention = options.devices.attention_backend};
  }
};

}  // namespace onmt

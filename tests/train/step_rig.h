// A TrainStep over a tiny model and a few sentences, with no corpus and no run.
#pragma once

#include <memory>
#include <vector>

#include "onmt/backend/cpu.h"
#include "onmt/nn/initialize.h"
#include "train/step/train_step.h"

namespace onmt {

// No size is a multiple of 8.
inline ModelConfig tiny_model_config() {
  return ModelConfig::from_values({{"src_vocab_size", {"37"}},
                                   {"tgt_vocab_size", {"37"}},
                                   {"hidden_size", {"20"}},
                                   {"heads", {"2"}},
                                   {"transformer_ff", {"27"}},
                                   {"enc_layers", {"1"}},
                                   {"position_encoding", {"true"}},
                                   {"add_ffnbias", {"true"}}});
}

// Every `stride`th of four pairs from `first` on, as one rank's share of an update.
inline Update tiny_update(int first = 0, int stride = 1) {
  static const std::vector<std::vector<std::int32_t>> kSentences = {
      {5, 6, 7, 5}, {8, 9, 8, 20, 21, 22}, {10},        {11, 12}, {4, 36, 9, 9, 1, 7, 30},
      {33},         {14, 15, 16},          {17, 18, 19}};
  Update update{.micro_batches = {{}}};
  for (std::uint32_t i = 0; i < 4; ++i) {
    const SentencePair pair{kSentences[2 * i], kSentences[2 * i + 1], i};
    update.total += BatchSize::of(pair);
    if (static_cast<int>(i) % stride == first) update.micro_batches[0].add(pair);
  }
  return update;
}

struct StepRig {
  explicit StepRig(const OptimizerOptions& optimizer, const LearningOptions& learning = {},
                   std::unique_ptr<Backend> device = make_cpu_backend(1))
      : backend(std::move(device)),
        model(tiny_model_config(), learning.frozen),
        step(*backend, alone, {model, 2, 3, 16, optimizer, learning}) {
    step.parameters().load(initial_tensors(model.store(), {.uniform = 0.3}, 7), {});
    step.parameters().write_counters({});
  }

  // Returns the update's loss per token.
  double train(double rate) {
    step.parameters().clear_loss_totals();
    step.train(tiny_update(), ++updates, 1, rate);
    const LossTotals totals = step.parameters().read_counters().loss;
    return totals.loss / totals.tokens;
  }

  Checkpoint checkpoint() {
    Checkpoint saved{.training = TrainingState{.step = updates}};
    step.parameters().store(saved);
    return saved;
  }

  std::unique_ptr<Backend> backend;
  SoloCommunicator alone;
  Transformer model;
  TrainStep step;
  int updates = 0;
};

}  // namespace onmt

// A TrainStep over a tiny model and a few sentences, with no corpus and no run.
#pragma once

#include <gtest/gtest.h>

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
  Update update;
  for (std::uint32_t i = 0; i < 4; ++i) {
    const SentencePair pair{kSentences[2 * i], kSentences[2 * i + 1], i};
    update.total += BatchSize::of(pair);
    if (static_cast<int>(i) % stride != first) continue;
    if (update.micro_batches.empty() || i == 3) update.micro_batches.emplace_back();
    update.micro_batches.back().add(pair);
  }
  return update;
}

inline LearningOptions without_dropout(const Frozen& frozen = {}) {
  return {.dropout = {0}, .attention_dropout = {0}, .frozen = frozen};
}

// Random, even in an adapter's B.
inline TensorMap random_tensors(const ParamStore& store, double range = 0.3,
                                std::uint64_t seed = 7) {
  TensorMap tensors;
  for (TensorSpec spec : store.tensors()) {
    if (spec.is_adapter()) spec.role = ParamRole::kMatrix;
    tensors[spec.name] = initial_tensor(spec, {.uniform = range}, seed);
  }
  return tensors;
}

struct RigParts {
  std::unique_ptr<Backend> backend = make_cpu_backend(1);
  Communicator* communicator = nullptr;  // alone without one
  std::function<void(StepSpec&)> adjust = [](StepSpec&) {};
  ModelConfig config = tiny_model_config();
};

struct StepRig {
  explicit StepRig(const OptimizerOptions& optimizer, const LearningOptions& learning = {},
                   RigParts parts = {})
      : backend(std::move(parts.backend)),
        link(parts.communicator != nullptr ? *parts.communicator : alone),
        model(parts.config, learning.frozen),
        step(*backend, link, [&] {
          StepSpec spec{model, 2, 3, 16, optimizer, learning};
          parts.adjust(spec);
          return spec;
        }()) {
    load({.weights = random_tensors(model.store())});
  }

  void load(const Checkpoint& saved) {
    TensorMap weights = saved.weights;
    if (saved.adapter) weights.insert(saved.adapter->tensors.begin(), saved.adapter->tensors.end());
    const TrainingState state = saved.training.value_or(TrainingState{});
    step.parameters().load(weights, state);
    updates = static_cast<int>(state.step);
    step.parameters().write_counters(
        {.optimizer = {.applied_updates = static_cast<std::uint32_t>(updates)}});
  }

  // Of the summed loss over the four pairs, divided by four.
  TensorMap gradients() {
    step.compute_gradients(tiny_update(), updates + 1, 1);
    const Span on_device = step.parameters().gradients();
    std::vector<float> flat(on_device.size);
    backend->download(flat.data(), on_device.data, on_device.bytes());
    return unpack_tensors(model.store(), flat);
  }

  // Returns the update's loss per token.
  double train(double rate) {
    step.parameters().clear_loss_totals();
    step.train(tiny_update(link.rank(), link.size()), ++updates, 1, rate);
    const LossTotals totals = step.parameters().read_counters().loss;
    return totals.loss / totals.tokens;
  }

  Checkpoint checkpoint() {
    Checkpoint saved{.training = TrainingState{.step = updates}};
    step.parameters().describe(saved);
    step.parameters().stream(collect_into(saved));
    return saved;
  }

  std::unique_ptr<Backend> backend;
  SoloCommunicator alone;
  Communicator& link;
  Transformer model;
  TrainStep step;
  int updates = 0;
};

// Every tensor of `actual` must be in `expected`.
inline void expect_near(const TensorMap& actual, const TensorMap& expected, double tolerance) {
  for (const auto& [name, tensor] : actual) {
    const std::vector<float> values = tensor.floats();
    const std::vector<float> wanted = expected.at(name).floats();
    ASSERT_EQ(values.size(), wanted.size()) << name;
    for (std::size_t i = 0; i < values.size(); ++i) {
      ASSERT_NEAR(values[i], wanted[i], tolerance) << name << ", value " << i;
    }
  }
}

inline void expect_near(const Checkpoint& actual, Checkpoint expected, double tolerance) {
  ASSERT_EQ(actual.sections().size(), expected.sections().size());
  for (const auto& [name, tensors] : actual.sections()) {
    SCOPED_TRACE(name);
    ASSERT_EQ(tensors->size(), expected.section(name).size());
    expect_near(*tensors, expected.section(name), tolerance);
  }
}

// The options as a user would give them.
template <typename Options>
Options options_of(const OptionValues& values) {
  Options options;
  OptionTable table;
  options.declare(table);
  for (const auto& [name, words] : values) table.set(name, words);
  return options;
}

}  // namespace onmt

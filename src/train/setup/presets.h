// The tested recipes, and the choice among them.
#pragma once

#include <cstdint>

#include "onmt/train/options.h"

// A recipe is a TrainOptions of its own. Any field that differs from its declared default is
// offered to the run's options, where everything but that default outranks it.
namespace onmt {

// What a preset may depend on.
struct CorpusFacts {
  std::int64_t pairs = 0;
  std::int64_t target_words = 0;
  bool on_gpu = false;
  int devices = 1;
};

// The named preset that `auto` starts from.
Preset choose_preset(const CorpusFacts& facts);

// `requested` is not kNone.
TrainOptions preset_recipe(Preset requested, const CorpusFacts& facts);

// The options of `translate` that a model trained with this preset carries as its defaults.
OptionValues decoding_values(Preset requested, const CorpusFacts& facts);

// Gentle settings for going on with a trained model on other data. The warm-up and the validations
// fit into `given_steps`, unless that is 0.
TrainOptions fine_tuning_recipe(int hidden_size, int given_steps, const CorpusFacts& facts);

// Adjusts what the user's own choices would contradict, and offers the recipe to `table`, which is
// bound to `chosen`.
void apply_recipe(TrainOptions recipe, const TrainOptions& chosen, OptionTable& table);

}  // namespace onmt

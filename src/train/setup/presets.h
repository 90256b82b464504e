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
  std::int64_t source_words = 0;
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

// Settings for going on with the trained model `chosen.model` on other data. The schedule and the
// validations fit the length that the user gave in `table`, if any.
TrainOptions fine_tuning_recipe(const TrainOptions& chosen, const OptionTable& table,
                                const CorpusFacts& facts);

// Adjusts what the user's own choices would contradict, and offers the recipe to `table`, which is
// bound to `chosen`.
void apply_recipe(TrainOptions recipe, const TrainOptions& chosen, OptionTable& table);

}  // namespace onmt

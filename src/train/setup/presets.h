// The tested recipes, and the choice among them.
#pragma once

#include <cstdint>

#include "onmt/train/options.h"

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
OptionValues preset_values(Preset requested, const CorpusFacts& facts);

// The options of `translate` that a model trained with this preset carries as its defaults.
OptionValues decoding_values(Preset requested, const CorpusFacts& facts);

// Gentle settings for going on with a trained model on other data. The warm-up and the validations
// fit into `given_steps`, unless that is 0.
OptionValues fine_tuning_values(int hidden_size, int given_steps, const CorpusFacts& facts);

// Makes `values` the table's defaults, adjusting those that the user's own choices would
// contradict.
void apply_preset(OptionValues values, OptionTable& table);

}  // namespace onmt

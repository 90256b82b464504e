// The LoRA options, and what a new run does with the adapter of the model that it begins from.
#pragma once

#include "train/setup/continuation.h"

namespace onmt {

void declare_lora(OptionTable& table, LoraOptions& lora);

// Reads -adapter into `origin`, and offers the options that go on training the origin's adapter.
void adopt_adapter(SetupDraft& setup, Checkpoint& origin);
// Once the options are settled: merges the origin's adapter if they describe another.
void keep_or_merge_adapter(SetupDraft& setup, Checkpoint& origin);

// Gives a fine-tuning recipe the rank, scale and rate that suit LoRA, if that was chosen.
void fit_recipe_to_lora(TrainOptions& recipe, const SetupDraft& setup);

// Of the weights that the model translates with.
std::string merged_fingerprint(Checkpoint model);

}  // namespace onmt

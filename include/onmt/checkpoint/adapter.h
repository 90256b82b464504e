// LoRA adapters in the files of Hugging Face's PEFT.
#pragma once

#include <string>

#include "onmt/checkpoint/checkpoint.h"

namespace onmt {

// Makes the adapter in `folder` the model's, after merging any that it had, and sets the LoRA
// options that describe it. Throws UserError, naming -adapter, if it does not fit the model.
void attach_adapter(Checkpoint& model, const std::string& folder);

// load_model for -model, with the adapter that -adapter names, if it names one.
Checkpoint load_adapted_model(const std::string& name, const std::string& adapter,
                              LoadScope scope = LoadScope::kModel);
void declare_adapter(OptionTable& table, std::string* folder);

// Writes adapter_config.json and adapter_model.safetensors. Throws UserError, before writing
// anything, if the model has no adapter or differs from its base in more than that.
void export_adapter(const Checkpoint& model, const std::string& folder);

}  // namespace onmt

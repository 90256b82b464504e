// Reads the settings and tensors of a Hugging Face folder.
#pragma once

#include <string>

#include "checkpoint/value.h"
#include "onmt/checkpoint/checkpoint.h"

// What the importers of Hugging Face folders share. Everything throws Malformed.
namespace onmt {

// Requires the file `name` in `folder`, and gives its path.
std::string required_file(const std::string& folder, const std::string& name);
// The JSON file `name`, or an empty dictionary if the folder has none.
Value optional_settings(const std::string& folder, const std::string& name);

// The floating-point tensors of model.safetensors, or else of pytorch_model.bin.
TensorMap folder_tensors(const std::string& folder);
const HostTensor& required_tensor(const TensorMap& tensors, const std::string& name);

// A whole number of config.json, as an option's value.
Words size_setting(const Value& config, const std::string& key);
// Our -pos_ffn_activation_fn for one of their activation names.
Words activation_setting(const std::string& name);

Checkpoint import_marian(const std::string& folder, const Value& config);
Checkpoint import_sentence_encoder(const std::string& folder, const Value& config);

}  // namespace onmt

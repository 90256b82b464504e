// The names under which weights are stored.
#pragma once

#include <string>

#include "onmt/checkpoint/checkpoint.h"
#include "onmt/model/tensor_names.h"

namespace onmt {

// The name under which `name` is stored: its own, unless it is tied to an earlier tensor.
std::string stored_name(const ModelConfig& model, const std::string& name);

// All of a model's stored weights, in the order in which it declares them.
Words weight_names(const ModelConfig& model);

// The position table that other programs keep among the weights: [5000, hidden_size].
HostTensor exported_sinusoids(const ModelConfig& model);

// These two throw Malformed.
ModelConfig stored_model_config(const OptionValues& values);
// Requires exactly the model's weights at their shapes, and other tensors that fit them.
void require_matching_tensors(const Checkpoint& checkpoint);

}  // namespace onmt

// The order of weights in OpenNMT-py's checkpoints.
#pragma once

#include "onmt/checkpoint/checkpoint.h"

// What the reader and the writer of OpenNMT-py's .pt files share.
namespace onmt {

// An entry that OpenNMT-py ignores, in which our .pt files keep the subword models.
inline constexpr const char* kEmbeddedText = "onmt_text";

// The stored weights in the order of OpenNMT-py 3.5's `model.parameters()`.
Words parameter_order(const ModelConfig& model);

// `names` without those that the freeze_* options keep from the optimiser, which numbers the rest.
Words optimized_parameters(Words names, const Checkpoint& checkpoint);

}  // namespace onmt

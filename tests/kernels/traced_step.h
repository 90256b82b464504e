#pragma once

#include <cstdint>

#include "onmt/backend/meter.h"
#include "onmt/model/config.h"

namespace onmt::budget {

struct BatchTokens {
  int source = 0;
  int target = 0;
};

// Shows `visitor` every operation of one fp16 training step on a GPU, Adam and averaging included,
// over a seeded batch of at most `target_tokens`. The memory is the host's, and is zero.
BatchTokens trace_step(const ModelConfig& config, int target_tokens,
                       const MeteredBackend::Visitor& visitor);

}  // namespace onmt::budget

// Compares two providers of attention on random sentences.
#pragma once

#include <functional>
#include <string>

#include "onmt/backend/backend.h"

namespace onmt::cuda {

// One pass of attention: the backward one if `d_out` is present, else the forward one.
using AttentionPass = std::function<void(const AttentionBackwardArgs&)>;

// Runs both providers on a few random sentences, with the heads and the mask of `like`, and also
// backward if that keeps its log_sum_exp. Says how `theirs` differs from `ours` beyond rounding, or
// from its own second run at all; empty if it does not.
std::string find_disagreement(Backend& backend, const AttentionArgs& like,
                              const AttentionPass& ours, const AttentionPass& theirs);

}  // namespace onmt::cuda

// Continuous batching: runs many sentences' searches side by side.
#pragma once

#include <span>
#include <vector>

#include "infer/engine/capacity.h"
#include "infer/engine/decoder.h"

namespace onmt {

// Runs the searches of all `requests` side by side. A sentence leaves the batch when it is
// finished, and waiting ones join as soon as there is room for a worthwhile pass of the encoder.
std::vector<Hypotheses> run_searches(Decoder& decoder, std::span<const Request> requests,
                                     const SearchRules& rules, const Capacity& capacity);

}  // namespace onmt

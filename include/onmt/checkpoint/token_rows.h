// Moves the weights that have a row for each token to another vocabulary.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "onmt/checkpoint/checkpoint.h"
#include "onmt/text/resize.h"

namespace onmt {

// By tensor name.
using UnsetRows = std::map<std::string, std::vector<int>>;

// Each token of `to` keeps its rows of `from`, or begins as `first_values` says. Returns the rows
// that neither gives, which are zero.
UnsetRows move_token_rows(TensorMap& weights, const TextCodec& from, const TextCodec& to,
                          const FirstValues& first_values = {});

// Logs the sizes before and after trimming.
void log_trimming(const TextCodec& from, const TextCodec& to);

// Trims a model for inference to `options.trim_text`. Throws UserError.
void trim_model(Checkpoint& checkpoint, const TrimOptions& options);

}  // namespace onmt

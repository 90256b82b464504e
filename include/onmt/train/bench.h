// The work of `onmt bench`: times updates and each of their operations.
#pragma once

#include <string>

#include "onmt/train/options.h"

namespace onmt {

// Times whole updates on all devices for about `seconds`, then each operation of one update on the
// first device, and returns a table or a JSON object. Processes without rank 0 return nothing.
std::string bench_training(TrainOptions& options, OptionTable& table, double seconds, bool as_json);

}  // namespace onmt

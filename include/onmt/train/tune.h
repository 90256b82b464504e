// The work of `onmt tune`: finds the fastest settings.
#pragma once

#include "onmt/train/options.h"

namespace onmt {

// Times settings that leave the recipe alone, one at a time, for about `seconds` in all, and leaves
// the fastest in `table` as if the user had given them. Returns the names of the options that those
// replace. Call it before starting any thread: each trial runs in a child process.
Words tune_training(TrainOptions& options, OptionTable& table, double seconds);

}  // namespace onmt

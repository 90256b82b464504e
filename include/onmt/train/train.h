// Starts, continues or finishes a run.
#pragma once

#include "onmt/base/error.h"
#include "onmt/train/options.h"

namespace onmt {

// Starts the run that the options describe, continues it, or finds it finished. `table` is bound to
// `options` and holds the user's values. Returns kFinished or kPaused.
ExitStatus train(TrainOptions& options, OptionTable& table);

}  // namespace onmt

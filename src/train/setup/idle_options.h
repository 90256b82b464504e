// When the options of training have no effect.
#pragma once

#include "train/setup/train_setup.h"

namespace onmt {

// The conditions that involve several of the structs in `options`, or none of its own.
void declare_idle_combinations(const TrainOptions& options, OptionTable& table);

// Those that depend on the corpora and the codec. Then names every idle option in the log, and each
// corpus's own settings that do nothing.
void warn_of_idle_settings(const TrainSetup& setup, OptionTable& table);

}  // namespace onmt

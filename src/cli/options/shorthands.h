// Lets the command line replace a config's settings that say the same thing in other words.
#pragma once

#include "cli/options/setting.h"

namespace onmt {

// `settings` has each name once. Removes those of the config that another spelling on the command
// line overrides, as -hidden_size does word_vec_size, and -gpuid does gpu_ranks. Throws UserError
// for two numberings of GPUs in one place.
void settle_shorthands(Settings& settings);

}  // namespace onmt

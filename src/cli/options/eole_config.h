// Reads the nested sections of an Eole config as plain options.
#pragma once

#include "cli/options/setting.h"
#include "cli/registry.h"

namespace onmt {

// `config` with the sections `training`, `model` and `transforms_configs` replaced by the options
// that they stand for. The first two describe a run, so commands that train nothing skip them.
// `typed` is the command line. Throws UserError, with the place, for a model that cannot be built.
Settings without_eole_sections(const Settings& config, const Settings& typed,
                               const Command& command);

}  // namespace onmt

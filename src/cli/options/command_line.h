// Parses a command's arguments into settings.
#pragma once

#include "cli/options/option_resolver.h"
#include "cli/options/setting.h"

namespace onmt {

// The settings in a command's arguments, in order. Options take one dash or two, and `=` or a
// space. Throws UserError for an unknown option, a missing value or a stray word.
Settings parse_command_line(const Words& arguments, const OptionResolver& resolver);

}  // namespace onmt

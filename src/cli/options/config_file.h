// Reads and writes YAML config files.
#pragma once

#include <string>

#include "cli/options/setting.h"

namespace onmt {

// The top-level keys of a YAML file of at most 1 MiB.
// Throws UserError with the file and line.
Settings read_config(const std::string& path);

// YAML that gives the same values when read with -config. It has only the options that the user
// chose, because a default that is spelt out would override a preset.
std::string format_config(const OptionTable& table, Words left_out = {});

}  // namespace onmt

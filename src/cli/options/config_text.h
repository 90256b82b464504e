// Reads a config file's text.
#pragma once

#include <string>

namespace onmt {

// A config file as the YAML parser needs it, however an editor saved it: UTF-8 with U+FFFD for
// other bytes, LF line ends, and no space after the last value. Throws UserError.
std::string read_config_text(const std::string& path);

}  // namespace onmt

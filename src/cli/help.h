#pragma once

#include <string>

#include "cli/registry.h"

namespace onmt {

std::string program_help();
std::string command_help(const DeclaredCommand& command);
std::string version_text();

// What follows the option's name: "N", "X...", "fp32|fp16"; nothing for a flag.
std::string value_placeholder(const Option& option);
// Empty where the default is off, empty text or an empty list.
std::string default_text(const Option& option);
// "-name, -alias PLACEHOLDER".
std::string option_synopsis(const Option& option);
// The lines of `text`, without a last empty one.
Words split_lines(const std::string& text);

}  // namespace onmt

// The text of -help and -version.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/registry.h"

namespace onmt {

std::string program_help();
std::string command_help(const Command& command);
std::string version_text();

// The pieces that the help shares with the manual.

struct OptionGroup {
  std::string title;
  std::vector<const Option*> options;
};

// In order of declaration; groups of one title are joined.
std::vector<OptionGroup> option_groups(const OptionTable& table);
// "-name, -alias N".
std::string option_synopsis(const Option& option);
// Empty where the default is off, empty text or an empty list.
std::string default_text(const Option& option);
// The option's help, ending in a full stop.
std::string meaning_of(const Option& option);
// The same, with its default.
std::string described(const Option& option);
std::string syntax_rules();
std::string exit_statuses();

Words split_lines(const std::string& text);
// `text` with a backslash before each of the characters in `special`.
std::string backslashed(std::string_view text, std::string_view special);

}  // namespace onmt

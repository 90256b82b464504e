// The list of commands.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/command.h"

namespace onmt {

// With all its options declared. `name` is one of command_names().
std::unique_ptr<Command> make_command(const std::string& name);

// As typed after `onmt`, the main ones first.
Words command_names();

// The command that `word` names, with dashes or underscores.
std::optional<std::string> find_command(std::string word);

// The command that a link such as onmt-train or onmt_average_models stands for.
std::optional<std::string> command_of_link(const std::string& program);

}  // namespace onmt

// Lists every command's options as JSON, for scripts and for the tests that walk the tables.
#include <nlohmann/json.hpp>

#include "cli/guard/file_kinds.h"
#include "cli/help.h"
#include "cli/manual/manual.h"

namespace onmt {
namespace {

// The role that the option has when it alone is given. A role may depend on other options.
nlohmann::ordered_json role_of(const std::string& command, const Option& option) {
  if (!option.names_files()) return option.declares_no_file() ? "none" : nlohmann::ordered_json();
  if (option.is_structured()) return "depends";
  const auto probe = make_command(command);
  probe->table.set(option.name(), {"path"});
  const NamedFiles files = probe->table.at(option.name()).named_files();
  if (files.empty()) return "depends";
  return std::string(files.front().written ? "writes " : "reads ") + key_of(files.front().kind);
}

}  // namespace

std::string options_as_json() {
  nlohmann::ordered_json commands;
  for (const std::string& name : command_names()) {
    const auto command = make_command(name);
    for (const Option& option : command->table.options()) {
      commands[name][option.name()] = {
          {"type", option.is_structured() ? "yaml" : option.type_name()},
          {"list", option.is_list()},
          {"default", option.default_value()},
          {"choices", option.allowed()},
          {"aliases", option.aliases()},
          {"group", option.group()},
          {"help", meaning_of(option)},
          {"file", role_of(name, option)}};
    }
  }
  return commands.dump(2) + '\n';
}

}  // namespace onmt

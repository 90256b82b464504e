// The list of commands.
#include "cli/registry.h"

#include <algorithm>
#include <map>

namespace onmt {

#define ONMT_COMMAND(name) std::unique_ptr<Command> make_##name##_command();
#include "command_list.inc"
#undef ONMT_COMMAND

namespace {

using CommandFactories = std::map<std::string, std::unique_ptr<Command> (*)()>;

std::string with_dashes(const std::string& word) {
  return replace_all(word, "_", "-");
}

CommandFactories command_factories() {
  return {
#define ONMT_COMMAND(name) {with_dashes(#name), make_##name##_command},
#include "command_list.inc"
#include "onmt/base/strings.h"
#undef ONMT_COMMAND
  };
}

}  // namespace

void CommonOptions::declare(OptionTable& table) {
  table.group("General");
  table.add("config", &config, "YAML file of option values. The command line overrides it.")
      .reads(FileKind::kConfig);
  table
      .add("save_config", &save_config,
           "Write the options that were given to this YAML file, and stop.")
      .writes(FileKind::kConfig);
  table.add("log_file", &log_file, "Append the log to this file too.").writes(FileKind::kLog);
  table.add_enum("log_level", &log_level, {"DEBUG", "INFO", "WARNING", "ERROR", "NONE"},
                 "The least serious messages to log. A fatal error is always shown.");
  table.add("help", &help, "Describe the command and its options.").alias("h");
  table.add("version", &version, "Print the version and how the program was built.");
}

std::unique_ptr<Command> make_command(const std::string& name) {
  std::unique_ptr<Command> command = command_factories().at(name)();
  command->name = name;
  command->common.declare(command->table);
  return command;
}

Words command_names() {
  Words names;
  for (const auto& [name, factory] : command_factories()) names.push_back(name);
  const Words leading = {"train", "translate", "score", "embed", "evaluate"};
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    return std::ranges::find(leading, name) - leading.begin();
  });
  return names;
}

std::optional<std::string> find_command(std::string word) {
  word = with_dashes(word);
  if (word == "average-models") word = "average";
  if (word == "server") word = "serve";
  if (!command_factories().contains(word)) return std::nullopt;
  return word;
}

std::optional<std::string> command_of_link(const std::string& program) {
  const std::string prefix = "onmt-";
  if (!with_dashes(program).starts_with(prefix)) return std::nullopt;
  return find_command(program.substr(prefix.size()));
}

}  // namespace onmt

// Picks the command, reads its options and runs it.
#include "cli/program.h"

#include <fmt/core.h>

#include <csignal>
#include <optional>

#include "cli/guard/file_guard.h"
#include "cli/help.h"
#include "cli/options/command_line.h"
#include "cli/options/config_file.h"
#include "cli/options/eole_config.h"
#include "cli/options/option_resolver.h"
#include "cli/registry.h"
#include "onmt/base/log.h"
#include "onmt/base/suggest.h"
#include "onmt/base/whole_output.h"

namespace onmt {
namespace {

ExitStatus print_text(const std::string& text) {
  fmt::print("{}", text);
  return ExitStatus::kFinished;
}

// The config file's settings, then the command line's.
Settings with_config(const Settings& typed, Command& command) {
  const Setting* config = last_setting(typed, "config");
  if (config == nullptr) return typed;
  command.table.offer("config", config->words, OptionSource::kCommandLine);
  Settings all = without_eole_sections(read_config(command.common.config), typed, command);
  if (const Setting* nested = last_setting(all, "config")) {
    throw UserError(nested->place + ": one config file cannot name another");
  }
  all.insert(all.end(), typed.begin(), typed.end());
  return all;
}

void guard_outputs(const Command& command) {
  // With -save_config, the command itself does not run.
  const bool runs = command.common.save_config.empty();
  // Not reported as a verdict, which would be printed into that input.
  if (runs) refuse_printing_into_input(command.table);
  try {
    guard_files(command.table, runs ? Words() : Words{"save_config", "log_file"});
  } catch (const UserError& refusal) {
    if (runs) command.report_refusal(refusal);
    throw;
  }
}

ExitStatus run_command(Command& command, const std::string& program, const Words& arguments) {
  command.program = program;
  const OptionResolver resolver(command);
  Settings typed = parse_command_line(arguments, resolver);
  // Older releases of OpenNMT-py's server give their list of models that name.
  for (Setting& setting : typed) {
    if (setting.name == "config" && program == "onmt_server") {
      setting.name = "model_config";
    }
  }
  const Words notes = resolver.apply(with_config(typed, command), command.table);

  const CommonOptions& common = command.common;
  if (common.help) return print_text(command_help(command));
  if (common.version) return print_text(version_text());
  log::set_level(common.log_level);
  guard_outputs(command);
  if (!common.log_file.empty()) log::copy_to_file(common.log_file);
  for (const std::string& note : notes) log::info(note);
  if (!common.save_config.empty()) {
    write_whole_output(common.save_config, format_config(command.table));
    log::info(fmt::format("Wrote the options to {}", common.save_config));
    return ExitStatus::kFinished;
  }
  // A filter ends quietly when its reader does. A run or a server outlives the reader of its log.
  if (command.name == "train" || command.name == "serve") std::signal(SIGPIPE, SIG_IGN);
  const ExitStatus status = command.run();
  // A command that takes values from a model or a preset has done this as soon as they were in.
  if (status == ExitStatus::kFinished) command.table.warn_of_idle_options();
  return status;
}

std::string checked_command(const std::string& word) {
  if (const std::optional<std::string> name = find_command(word)) return *name;
  if (word.starts_with('-')) {
    throw UserError(
        fmt::format("a command comes before {}, as in 'onmt train {} ...'; "
                    "'onmt -help' lists them",
                    word, word));
  }
  const std::string hint = did_you_mean(word, command_names());
  throw UserError(fmt::format("unknown command '{}'{}", word,
                              hint.empty() ? "; 'onmt -help' lists the commands" : hint));
}

bool asks_for(const std::string& word, const std::string& name) {
  return word == name || word == "-" + name || word == "--" + name;
}

}  // namespace

ExitStatus run_program(const Words& arguments) {
  require(!arguments.empty(), "the program was started without a name");
  const std::string program = arguments[0].substr(arguments[0].rfind('/') + 1);
  const Words rest(arguments.begin() + 1, arguments.end());
  if (const std::optional<std::string> name = command_of_link(program)) {
    return run_command(*make_command(*name), program, rest);
  }
  if (rest.empty()) {
    fmt::print(stderr, "{}", program_help());
    return ExitStatus::kBadInput;
  }
  if (asks_for(rest[0], "version")) return print_text(version_text());
  if (asks_for(rest[0], "help") || rest[0] == "-h") {
    if (rest.size() == 1) return print_text(program_help());
    return print_text(command_help(*make_command(checked_command(rest[1]))));
  }
  return run_command(*make_command(checked_command(rest[0])), program,
                     {rest.begin() + 1, rest.end()});
}

}  // namespace onmt

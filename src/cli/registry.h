// The list of commands.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/command.h"
#include "onmt/base/log.h"

namespace onmt {

// The options that every command has.
struct CommonOptions {
  std::string config;
  std::string save_config;
  std::string log_file;
  log::Level log_level = log::Level::kInfo;
  bool help = false;
  bool version = false;

  void declare(OptionTable& table);
};

// A command with all its options bound.
class DeclaredCommand {
 public:
  // `name` is one of command_names().
  explicit DeclaredCommand(std::string name);
  DeclaredCommand(const DeclaredCommand&) = delete;
  DeclaredCommand& operator=(const DeclaredCommand&) = delete;

  const std::string& name() const { return name_; }
  CommandHelp help() const { return command_->help(); }
  OptionTable& table() { return table_; }
  const OptionTable& table() const { return table_; }
  const CommonOptions& common() const { return common_; }
  ExitStatus run(const Invocation& invocation) { return command_->run(table_, invocation); }
  void report_refusal(const UserError& refusal) const { command_->report_refusal(refusal); }

 private:
  std::string name_;
  std::unique_ptr<Command> command_;
  CommonOptions common_;
  OptionTable table_;
};

// As typed after `onmt`, the main ones first.
Words command_names();

// The command that `word` names, with dashes or underscores.
std::optional<std::string> find_command(std::string word);

// The command that a link such as onmt-train or onmt_average_models stands for.
std::optional<std::string> command_of_link(const std::string& program);

}  // namespace onmt

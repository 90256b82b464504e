// The interface of one subcommand.
#pragma once

#include <memory>
#include <string>

#include "onmt/base/error.h"
#include "onmt/base/options.h"

namespace onmt {

struct CommandHelp {
  std::string summary;   // one line
  std::string examples;  // shell lines
};

// How the program was called.
struct Invocation {
  std::string program;  // the file name alone: "onmt", "onmt-translate", "onmt_translate"
};

// One subcommand. The file commands/NAME.cpp defines `std::unique_ptr<Command> make_NAME_command()`
// and the build lists it; an underscore in NAME is a dash on the command line.
class Command {
 public:
  virtual ~Command() = default;

  virtual CommandHelp help() const = 0;
  // Binds the command's options to its own fields. -config, -save_config and the logging options
  // are common to all commands and are declared for it.
  virtual void declare(OptionTable& table) = 0;
  // Runs once `table` holds the config file's and the command line's values.
  virtual ExitStatus run(OptionTable& table, const Invocation& invocation) = 0;
  // Called instead of `run` when an output is refused, for a command whose result is a verdict.
  virtual void report_refusal(const UserError& /*refusal*/) const {}
};

}  // namespace onmt

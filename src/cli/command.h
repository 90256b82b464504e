// The interface of one subcommand.
#pragma once

#include <memory>
#include <string>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/options.h"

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

// One subcommand. The file commands/NAME.cpp defines `std::unique_ptr<Command> make_NAME_command()`
// and the build lists it; an underscore in NAME is a dash on the command line.
// Its constructor sets `summary` and `examples`, and binds its own fields to options in `table`.
struct Command {
  virtual ~Command() = default;

  // Runs once `table` holds the config file's and the command line's values.
  virtual ExitStatus run() = 0;
  // Called instead of `run` when an output is refused, for a command whose result is a verdict.
  virtual void report_refusal(const UserError& /*refusal*/) const {}

  std::string summary;   // one line
  std::string examples;  // shell lines
  OptionTable table;

  // These are set for it.
  std::string name;     // as typed after `onmt`
  std::string program;  // the file name that it was started by: "onmt", "onmt_translate"
  CommonOptions common;
};

// -model, for a command that reads one model.
inline Option& declare_model(OptionTable& table, std::string* name) {
  return table.add("model", name, "A checkpoint, a run's prefix, a .pt or a Hugging Face folder.")
      .reads(FileKind::kModel);
}

}  // namespace onmt

// The command `onmt manual`.
#include "cli/manual/manual.h"

#include <fmt/core.h>

#include "cli/command.h"

namespace onmt {
namespace {

class ManualCommand final : public Command {
 public:
  ManualCommand() {
    summary = "Print the option reference, the man page or the bash completion";
    examples = "onmt manual | man -l -\nsource <(onmt manual -format bash)";

    table
        .add("format", &format_,
             "The man page, bash completion, the options in Markdown or JSON, or what becomes of "
             "OpenNMT's other options.")
        .choices({"man", "bash", "markdown", "json", "opennmt"});
  }

  ExitStatus run() override {
    const std::map<std::string, std::string (*)()> writers = {{"man", man_page},
                                                              {"bash", bash_completion},
                                                              {"markdown", options_page},
                                                              {"json", options_as_json},
                                                              {"opennmt", opennmt_status_tables}};
    fmt::print("{}", writers.at(format_)());
    return ExitStatus::kFinished;
  }

 private:
  std::string format_ = "man";
};

}  // namespace

std::unique_ptr<Command> make_manual_command() {
  return std::make_unique<ManualCommand>();
}

}  // namespace onmt

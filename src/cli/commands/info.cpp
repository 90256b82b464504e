// The command `onmt info`.
#include <fmt/core.h>

#include "cli/command.h"
#include "onmt/checkpoint/description.h"

namespace onmt {
namespace {

class InfoCommand final : public Command {
 public:
  InfoCommand() {
    summary = "Describe a model: its shape, step, tokeniser, languages and search defaults";
    examples =
        "onmt info -model run/ende\n"
        "onmt info -model nllb-200-distilled-600M -json";

    table.group("Model");
    declare_model(table, &model_);
    table.add("json", &json_, "Print the description as JSON");
  }

  ExitStatus run() override {
    fmt::print("{}", describe_model("model", model_, json_));
    return ExitStatus::kFinished;
  }

 private:
  std::string model_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_info_command() {
  return std::make_unique<InfoCommand>();
}

}  // namespace onmt

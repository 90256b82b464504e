// The command `onmt info`.
#include <fmt/core.h>

#include "cli/command.h"
#include "onmt/checkpoint/description.h"

namespace onmt {
namespace {

class InfoCommand final : public Command {
 public:
  CommandHelp help() const override {
    return {"Describe a model: its shape, step, tokeniser, languages and search defaults",
            "onmt info -model run/ende\n"
            "onmt info -model nllb-200-distilled-600M -json"};
  }

  void declare(OptionTable& table) override {
    table.group("Model");
    table.add("model", &model_, "A checkpoint, a run's prefix, a .pt or a Hugging Face folder")
        .reads(FileKind::kModel);
    table.add("json", &json_, "Print the description as JSON");
  }

  ExitStatus run(OptionTable& /*table*/, const Invocation& /*invocation*/) override {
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

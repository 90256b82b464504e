// The command `onmt release-model`.
#include "cli/command.h"
#include "onmt/checkpoint/export.h"

namespace onmt {
namespace {

class ReleaseModelCommand final : public Command {
 public:
  ReleaseModelCommand() {
    summary = "Write a model without its optimiser, as OpenNMT-py's onmt_release_model does";
    examples =
        "onmt_release_model -model run/m_step_10000.pt -output released.pt\n"
        "onmt_release_model -model run/m -output m_ct2 -format ctranslate2 -quantization int8";

    table.group("Release");
    declare_model(table, &model_).alias("m");
    export_.declare(table);
  }

  ExitStatus run() override {
    if (!table.given("format") && export_.output.ends_with(".safetensors")) {
      export_.format = ModelFormat::kOnmt;
    }
    export_model(load_model("model", model_), export_);
    return ExitStatus::kFinished;
  }

 private:
  std::string model_;
  ExportOptions export_{.format = ModelFormat::kPytorch};
};

}  // namespace

std::unique_ptr<Command> make_release_model_command() {
  return std::make_unique<ReleaseModelCommand>();
}

}  // namespace onmt

// The command `onmt average`.
#include "cli/command.h"
#include "onmt/checkpoint/export.h"

namespace onmt {
namespace {

class AverageCommand final : public Command {
 public:
  AverageCommand() {
    summary = "Average the weights of several checkpoints of one model";
    examples = "onmt average -models run/m_step_*.safetensors -output run/average.safetensors";

    table.group("Averaging");
    table.add("models", &models_, "The checkpoints. The first gives the options and vocabulary.")
        .alias("m")
        .keep_commas()
        .reads(FileKind::kModel);
    table.add("output", &output_, "The result: in OpenNMT-py's format if it ends in .pt.")
        .alias("o")
        .writes(FileKind::kModel);
    table.add("fp32", &fp32_, "Has no effect: the average is always written in fp32.")
        .alias("f")
        .idle_if([] { return true; }, "here: the average is always written in fp32");
  }

  ExitStatus run() override {
    if (output_.empty()) throw UserError("-output is required");
    const ModelFormat format =
        output_.ends_with(".pt") ? ModelFormat::kPytorch : ModelFormat::kOnmt;
    export_model(average_models("models", models_), {.output = output_, .format = format});
    return ExitStatus::kFinished;
  }

 private:
  Words models_;
  std::string output_;
  bool fp32_ = false;
};

}  // namespace

std::unique_ptr<Command> make_average_command() {
  return std::make_unique<AverageCommand>();
}

}  // namespace onmt

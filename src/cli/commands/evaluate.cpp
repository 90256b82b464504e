// The command `onmt evaluate`.
#include <fmt/core.h>

#include <memory>
#include <string>

#include "cli/command.h"
#include "onmt/text/evaluation.h"

namespace onmt {
namespace {

class EvaluateCommand final : public Command {
 public:
  EvaluateCommand() {
    summary = "Score translations with BLEU, chrF or TER, and compare systems";
    examples =
        "onmt evaluate -hyp test.hyp.de -ref test.de\n"
        "onmt evaluate -hyp old.de new.de -ref test.de -metrics bleu chrf++ ter\n"
        "onmt translate -model run/ende -src test.en | onmt evaluate -ref test.de -json";

    options_.declare(table);
    table.add("json", &json_, "Print the result as JSON");
  }

  ExitStatus run() override {
    const Evaluation evaluation = evaluate_files(options_);
    fmt::print("{}", json_ ? evaluation.json() : evaluation.text());
    return ExitStatus::kFinished;
  }

 private:
  EvaluationOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_evaluate_command() {
  return std::make_unique<EvaluateCommand>();
}

}  // namespace onmt

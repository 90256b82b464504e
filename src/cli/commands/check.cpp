// The command `onmt check`.
#include "onmt/train/check.h"

#include <fmt/core.h>

#include "cli/command.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

class CheckCommand final : public Command {
 public:
  CheckCommand() {
    summary = "Find what would stop a training run, and its memory and disk, without a GPU";
    examples = "onmt check -config ende.yaml -gpuid 1,2 && sbatch train.sbatch";

    table.group("Result");
    table.add("json", &json_, "Print the result as JSON.");
    options_.declare(table);
  }

  ExitStatus run() override {
    const CheckReport report = check_training(options_, table);
    for (const std::string& error : report.errors) log::error(error);
    print(report);
    return report.errors.empty() ? ExitStatus::kFinished : ExitStatus::kBadInput;
  }

  void report_refusal(const UserError& refusal) const override {
    print({.errors = {refusal.what()}});
  }

 private:
  void print(const CheckReport& report) const {
    fmt::print("{}", json_ ? report.json() : report.text());
  }

  TrainOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_check_command() {
  return std::make_unique<CheckCommand>();
}

}  // namespace onmt

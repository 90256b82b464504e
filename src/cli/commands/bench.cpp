// The command `onmt bench`.
#include "onmt/train/bench.h"

#include <fmt/core.h>

#include "cli/command.h"

namespace onmt {
namespace {

class BenchCommand final : public Command {
 public:
  BenchCommand() {
    summary = "Time a training update, and each of its operations against its floor";
    examples =
        "onmt bench -config ende.yaml -gpuid 1\n"
        "onmt bench -preset big -train_src train.en -train_tgt train.de -gpuid all -json";

    table.group("Measuring");
    table.add("budget", &budget_, "About how long to time whole updates, such as 30s or 2m.");
    table.add("json", &json_, "Print the result as JSON.");
    options_.declare(table);
  }

  ExitStatus run() override {
    fmt::print("{}", bench_training(options_, table, parse_duration("budget", budget_), json_));
    return ExitStatus::kFinished;
  }

 private:
  TrainOptions options_;
  std::string budget_ = "10s";
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() {
  return std::make_unique<BenchCommand>();
}

}  // namespace onmt

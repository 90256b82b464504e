// The command `onmt bench`.
#include "onmt/train/bench.h"

#include <fmt/core.h>

#include "cli/command.h"

namespace onmt {
namespace {

class BenchCommand : public Command {
 public:
  CommandHelp help() const override {
    return {"Time a training update, and each of its operations against its floor",
            "onmt bench -config ende.yaml -gpuid 1\n"
            "onmt bench -preset big -train_src train.en -train_tgt train.de -gpuid all -json"};
  }

  void declare(OptionTable& table) override {
    table.group("Measuring");
    table.add("budget", &budget_, "About how long to time whole updates, such as 30s or 2m.");
    table.add("json", &json_, "Print the result as JSON.");
    options_.declare(table);
  }

  ExitStatus run(OptionTable& table, const Invocation& /*invocation*/) override {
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

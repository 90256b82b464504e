// The command `onmt tune`.
#include "onmt/train/tune.h"

#include "cli/command.h"
#include "cli/options/config_file.h"
#include "onmt/base/log.h"
#include "onmt/base/whole_output.h"

namespace onmt {
namespace {

class TuneCommand final : public Command {
 public:
  TuneCommand() {
    summary = "Find the fastest settings for a training run, and write them as a config";
    examples =
        "onmt tune -config ende.yaml -gpuid 1,2 -budget 3m -tuned_config fast.yaml\n"
        "onmt-train -config fast.yaml";

    table.group("Tuning");
    table.add("budget", &budget_, "About how long to take, such as 90s or 5m.");
    table.add("tuned_config", &path_, "Write the config to this file instead of stdout.")
        .writes(FileKind::kConfig);
    options_.declare(table);
  }

  ExitStatus run() override {
    const double seconds = parse_duration("budget", budget_);
    // Opened first, so that a bad path does not waste the trials.
    WholeOutput output(path_.empty() ? "-" : path_);
    Words left_out = tune_training(options_, table, seconds);
    left_out.insert(left_out.end(), {"budget", "tuned_config"});
    output.write(format_config(table, left_out));
    output.finish();
    if (!path_.empty()) log::info("Wrote the options to " + path_);
    return ExitStatus::kFinished;
  }

 private:
  TrainOptions options_;
  std::string budget_ = "2m";
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> make_tune_command() {
  return std::make_unique<TuneCommand>();
}

}  // namespace onmt

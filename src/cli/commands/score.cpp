// The command `onmt score`.
#include "cli/command.h"
#include "cli/inference_setup.h"
#include "cli/pair_input.h"

namespace onmt {
namespace {

class ScoreCommand final : public Command {
 public:
  ScoreCommand() {
    summary = "Print each sentence pair's log-probability and target tokens";
    examples =
        "onmt score -model run/ende -src test.en -tgt test.de\n"
        "onmt score -model run/ende -src noisy.en -tgt noisy.de -normalize -output scores.txt";

    setup_.declare(table, "The translations to score, one per line of -src");
    pairs_.declare(table);
    table.group("Scores");
    table.add("normalize", &normalize_, "Divide each log-probability by its number of tokens");
  }

  ExitStatus run() override {
    InferenceModel model = setup_.load(table);
    table.warn_of_idle_options();
    pairs_.open(table, model.codec.chosen_languages().codes, setup_.job.src, setup_.job.tgt);
    setup_.job.pair_file = pairs_.path();
    run_score(std::move(model), setup_.job, normalize_);
    return ExitStatus::kFinished;
  }

 private:
  InferenceSetup setup_;
  PairInput pairs_;
  bool normalize_ = false;
};

}  // namespace

std::unique_ptr<Command> make_score_command() {
  return std::make_unique<ScoreCommand>();
}

}  // namespace onmt

// The command `onmt train`.
#include "onmt/train/train.h"

#include "cli/command.h"

namespace onmt {
namespace {

class TrainCommand final : public Command {
 public:
  TrainCommand() {
    summary = "Train a Transformer on parallel text, or continue the run";
    examples =
        "onmt-train -train_src train.en -train_tgt train.de -valid_src val.en -valid_tgt "
        "val.de \\\n           -save_model run/ende -gpuid 1,2\n"
        "onmt-train -config ende.yaml -max_time 4h\n"
        "onmt-train -train_from run/ende -train_src legal.en -train_tgt legal.de -save_model "
        "run/legal";

    options_.declare(table);
  }
  ExitStatus run() override { return train(options_, table); }

 private:
  TrainOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_train_command() {
  return std::make_unique<TrainCommand>();
}

}  // namespace onmt

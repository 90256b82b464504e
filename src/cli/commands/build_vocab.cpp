// The command `onmt build-vocab`.
#include "onmt/data/build_vocab.h"

#include "cli/command.h"

namespace onmt {
namespace {

class BuildVocabCommand : public Command {
 public:
  CommandHelp help() const override {
    return {"Count the tokens of a corpus into vocabulary files, as OpenNMT-py does",
            "onmt build-vocab -config train.yaml -n_sample -1\n"
            "onmt build-vocab -train_src train.en -train_tgt train.de -n_sample -1 \\\n"
            "                 -share_vocab -src_vocab run/vocab.txt\n"};
  }

  void declare(OptionTable& table) override { options_.declare(table); }

  ExitStatus run(OptionTable& /*table*/, const Invocation& /*invocation*/) override {
    build_vocab(options_);
    return ExitStatus::kFinished;
  }

 private:
  BuildVocabOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_build_vocab_command() {
  return std::make_unique<BuildVocabCommand>();
}

}  // namespace onmt

// The command `onmt translate`.
#include "cli/command.h"
#include "cli/inference_setup.h"

namespace onmt {
namespace {

// With the safe ratio it is the source's length that limits a translation.
constexpr int kSafeMaxLength = 1024;

class TranslateCommand : public Command {
 public:
  CommandHelp help() const override {
    return {
        "Translate text, one output line per input line",
        "onmt translate -model run/ende -src test.en -output test.de -gpuid 1 -precision fp16\n"
        "echo 'A dog runs.' | onmt translate -model run/ende\n"
        "onmt translate -model run/deen -src mono.de.gz -shard 3/8 -output part3.en -resume auto"};
  }

  void declare(OptionTable& table) override {
    setup_.declare(table, "References to score, or with -tgt_file_prefix the starts of the output");
    options_.declare(table);
  }

  ExitStatus run(OptionTable& table, const Invocation& invocation) override {
    const bool opennmt_name = invocation.program == "onmt_translate";
    if (opennmt_name) table.set_default("output", {"pred.txt"});
    std::vector<Checkpoint> checkpoints = setup_.load();
    require_decoders(checkpoints);
    adopt_defaults(checkpoints.front(), opennmt_name, table);
    run_translate(combine(std::move(checkpoints), table), setup_.job, options_);
    return ExitStatus::kFinished;
  }

 private:
  void adopt_defaults(const Checkpoint& checkpoint, bool opennmt_name, OptionTable& table) {
    if (!opennmt_name && checkpoint.origin != CheckpointOrigin::kOpenNmtPy &&
        !table.given("max_length_ratio")) {
      options_.search.max_length_ratio = kSafeLengthRatio;
      if (!table.given("max_length")) options_.search.max_length = kSafeMaxLength;
    }
    for (const auto& [name, value] : checkpoint.decoding_defaults) {
      if (table.find(name) != nullptr) table.set_default(name, value);
    }
    for (const char* name : {"alignment_layer", "alignment_heads"}) {
      if (checkpoint.options.contains(name)) table.set_default(name, checkpoint.options.at(name));
    }
  }

  InferenceSetup setup_;
  TranslateOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_translate_command() {
  return std::make_unique<TranslateCommand>();
}

}  // namespace onmt

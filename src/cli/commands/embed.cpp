// The command `onmt embed`.
#include "cli/command.h"
#include "cli/inference_setup.h"
#include "cli/pair_input.h"

namespace onmt {
namespace {

class EmbedCommand final : public Command {
 public:
  EmbedCommand() {
    summary = "Turn sentences into vectors, or pairs into cosines";
    examples =
        "onmt embed -model all-MiniLM-L6-v2 -src corpus.en -output corpus.npy -gpuid 1\n"
        "onmt embed -model multilingual-model -src noisy.en -tgt noisy.de -similarity";

    setup_.declare(table, "The sentences that -similarity compares with those of -src");
    table.at("output").files([this] {
      return NamedFiles{{setup_.job.output,
                         setup_.job.output.ends_with(".npy") ? FileKind::kVectors : FileKind::kText,
                         true}};
    });
    pairs_.declare(table);
    table.group("Vectors");
    table.add("similarity", &similarity_, "Print the cosine of each pair instead of vectors");
  }

  ExitStatus run() override {
    if (setup_.models.size() > 1) throw UserError("embed takes one -model, not an ensemble");
    InferenceModel model = setup_.load(table);
    table.warn_of_idle_options();
    if (!pairs_.path().empty() && !similarity_) throw UserError("-pair_file needs -similarity");
    pairs_.open(table, model.codec.chosen_languages().codes, setup_.job.src, setup_.job.tgt);
    setup_.job.pair_file = pairs_.path();
    const VectorHead head = model.head;
    run_embed(std::move(model), setup_.job, head, similarity_);
    return ExitStatus::kFinished;
  }

 private:
  InferenceSetup setup_;
  PairInput pairs_;
  bool similarity_ = false;
};

}  // namespace

std::unique_ptr<Command> make_embed_command() {
  return std::make_unique<EmbedCommand>();
}

}  // namespace onmt

// The command `onmt translate`.
#include "cli/command.h"
#include "cli/inference_setup.h"
#include "onmt/infer/documents.h"

namespace onmt {
namespace {

class TranslateCommand final : public Command {
 public:
  TranslateCommand() {
    summary = "Translate text, one output line per input line, or a document";
    examples =
        "onmt translate -model run/ende -src test.en -output test.de -gpuid 1\n"
        "onmt translate -model run/ende -src app.xlf -output app.de.xlf -glossary terms.tsv\n"
        "echo 'A dog runs.' | onmt translate -model run/ende\n"
        "onmt translate -model run/deen -src mono.de.gz -shard 3/8 -output part3.en -resume auto";

    setup_.declare(table, "References to score, or with -tgt_file_prefix the starts of the output");
    options_.declare(table);
    documents_.declare(table);
    table.at("shortlist").idle_if([this] { return !has_shortlist_; }, "for a model without one");
  }

  ExitStatus run() override {
    const bool opennmt_name = program == "onmt_translate";
    if (opennmt_name) table.offer("output", {"pred.txt"}, OptionSource::kImplied);
    InferenceModel model = setup_.load(table);
    has_shortlist_ = model.shortlist != nullptr;
    offer_model_defaults(model, table, opennmt_name);
    // A model that is given a paragraph may leave out sentences, and their tags would be astray.
    if (documents_.format_of(setup_.job) != InputFormat::kText) {
      for (const char* name : {"protect", "split_sentences"}) {
        table.offer(name, {"true"}, OptionSource::kImplied);
      }
    }
    table.warn_of_idle_options();
    run_translate(std::move(model), setup_.job, options_, documents_);
    return ExitStatus::kFinished;
  }

 private:
  InferenceSetup setup_;
  TranslateOptions options_;
  DocumentOptions documents_;
  bool has_shortlist_ = true;
};

}  // namespace

std::unique_ptr<Command> make_translate_command() {
  return std::make_unique<TranslateCommand>();
}

}  // namespace onmt

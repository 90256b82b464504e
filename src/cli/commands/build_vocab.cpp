// The command `onmt build-vocab`.
#include "onmt/data/build_vocab.h"

#include "cli/command.h"
#include "onmt/data/corpora.h"
#include "onmt/text/idle_transforms.h"

namespace onmt {
namespace {

class BuildVocabCommand final : public Command {
 public:
  BuildVocabCommand() {
    summary = "Count the tokens of a corpus into vocabulary files, as OpenNMT-py does";
    examples =
        "onmt build-vocab -config train.yaml -n_sample -1\n"
        "onmt build-vocab -train_src train.en -train_tgt train.de -n_sample -1 \\\n"
        "                 -share_vocab -src_vocab run/vocab.txt\n";

    options_.declare(table);
    // Here -n_sample alone writes no samples.
    table.at("save_data").files([this] {
      if (!options_.dump_samples) return NamedFiles();
      return NamedFiles{
          {options_.sample.beside_save_data("sample", "the samples"), FileKind::kFolder, true}};
    });
  }

  ExitStatus run() override {
    std::vector<CorpusTransforms> transforms;
    for (const CorpusSpec& corpus : corpus_specs(options_.corpus)) {
      transforms.push_back(corpus.resolve(options_.text.transforms));
    }
    declare_idle_transforms(table, {options_.text}, transforms, options_.learn_subwords);
    declare_idle_corpus_options(options_.corpus, table);
    for (const char* name : {"teach_capitals", "teach_copying", "teach_terms"}) {
      declare_idle_if_typed(table, name, "outside training");
    }
    if (!options_.dump_samples && !options_.learn_subwords) {
      declare_idle_if_typed(table, "save_data", "without -dump_samples or -learn_subwords");
    }
    table.warn_of_idle_options();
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

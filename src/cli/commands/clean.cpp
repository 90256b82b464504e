// The command `onmt clean`.
#include "onmt/data/clean.h"

#include "cli/command.h"
#include "onmt/data/corpora.h"
#include "onmt/text/idle_transforms.h"

namespace onmt {
namespace {

class CleanCommand final : public Command {
 public:
  CleanCommand() {
    summary = "Drop the bad pairs of a corpus, or convert a memory or table to plain pairs";
    examples =
        "onmt clean -train_src crawl.en -train_tgt crawl.de -output clean.tsv -dropped bad.tsv\n"
        "onmt clean -train_file memory.tmx -src_lang en -tgt_lang de -filters none";

    options_.declare(table);
  }

  ExitStatus run() override {
    const bool chooses = declare_idle_corpus_options(options_.corpus, table);
    for (const char* name : {"src_lang", "tgt_lang"}) {
      if (!chooses) declare_idle_if_typed(table, name, "without -train_file or -valid_file");
    }
    table.warn_of_idle_options();
    clean_corpora(options_);
    return ExitStatus::kFinished;
  }

 private:
  CleanOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_clean_command() {
  return std::make_unique<CleanCommand>();
}

}  // namespace onmt

// The work of `onmt clean`.
#pragma once

#include <string>

#include "onmt/data/options.h"

namespace onmt {

struct CleanOptions {
  CleanOptions() { corpus.filters = {"all"}; }

  CorpusOptions corpus;
  Sided<std::string> languages;
  std::string output = "-";
  std::string dropped;

  void declare(OptionTable& table);
};

// Writes the training pairs that pass the filters as source<TAB>target lines, in their order, and
// logs the counts. Bad input throws UserError before anything is written.
void clean_corpora(const CleanOptions& options);

}  // namespace onmt

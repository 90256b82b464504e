// Counts tokens and writes vocabulary files.
#pragma once

#include <cstdint>
#include <string>

#include "onmt/data/options.h"
#include "onmt/data/samples.h"

namespace onmt {

struct BuildVocabOptions {
  CorpusOptions corpus;
  TextOptions text;
  SampleOptions sample{.n_sample = 5000};
  Sided<std::string> vocab_path;
  bool share_vocab = false;
  bool overwrite = false;
  bool dump_samples = false;
  bool learn_subwords = false;
  int learn_subwords_size = 32000;
  std::int64_t seed = -1;

  void declare(OptionTable& table);
};

// Counts the tokens of the transformed training corpora, and writes `token<TAB>count` files.
void build_vocab(const BuildVocabOptions& options);

}  // namespace onmt

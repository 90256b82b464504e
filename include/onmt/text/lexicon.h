// Word translation probabilities, by IBM Model 1 (Brown et al. 1993).
#pragma once

#include <span>
#include <vector>

#include "onmt/text/codec.h"

namespace onmt {

struct LexiconEntry {
  TokenId word;
  float probability;
};

// For each of `words.source` ids, the target ids that it gives with a probability worth keeping,
// likeliest first. The row of an id that no pair has is empty.
std::vector<std::vector<LexiconEntry>> learn_lexicon(std::span<const Sided<TokenIds>> pairs,
                                                     Sided<int> words);

}  // namespace onmt

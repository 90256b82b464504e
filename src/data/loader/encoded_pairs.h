// Tokenised pairs, and their form on the way between processes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/loader/corpus_encoder.h"
#include "onmt/data/update.h"

namespace onmt {

struct EncodedPair {
  DropReason reason = DropReason::kKept;
  SentencePair pair;  // empty unless it is kept
};

// Two bytes for each id where that is enough.
std::string pack_pairs(std::span<const EncodedPair> pairs);

// Appends the pairs to `pairs`. They point into the result. Empty bytes hold no pairs.
TokenIds unpack_pairs(const std::string& bytes, std::vector<EncodedPair>& pairs);

}  // namespace onmt

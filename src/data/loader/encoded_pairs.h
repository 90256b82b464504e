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

// A pair as a record of words: its drop reason, its two lengths, and then the ids of both sides.
inline constexpr int kRecordHeaderWords = 3;

template <typename Records>
void append_record(Records& words, const EncodedPair& encoded) {
  const auto& [reason, pair] = encoded;
  words.insert(words.end(), {static_cast<TokenId>(reason), static_cast<TokenId>(pair.source.size()),
                             static_cast<TokenId>(pair.target.size())});
  words.insert(words.end(), pair.source.begin(), pair.source.end());
  words.insert(words.end(), pair.target.begin(), pair.target.end());
}

// Two bytes for each id where that is enough.
std::string pack_pairs(std::span<const EncodedPair> pairs);

// Appends the pairs to `pairs`. They point into the result. Empty bytes hold no pairs.
TokenIds unpack_pairs(const std::string& bytes, std::vector<EncodedPair>& pairs);

}  // namespace onmt

// Finds words that translate each other, with a dictionary that is learned from the corpus.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "onmt/data/corpora.h"

namespace onmt {

// Views into the two sides of a pair.
using Link = Sided<std::string_view>;

// Depends on the corpus's text alone. Immutable and thread-safe.
class WordLinks {
 public:
  WordLinks() = default;
  // Learns from a sample. `work` bounds the sum of its pairs' products of lengths, and so the time.
  WordLinks(const Corpus& corpus, std::int64_t work);

  // In the order of the source: words that the dictionary joins or that both sides share, where
  // neither has a second partner. The commonest words are left out.
  std::vector<Link> find(const RawPair& pair) const;
  // Each uncommon word of the sample's targets, once.
  const Words& target_words() const { return target_words_; }

 private:
  // In lower case.
  std::unordered_map<std::string, Words> translations_;
  std::unordered_set<std::string> common_;

  Words target_words_;
};

}  // namespace onmt

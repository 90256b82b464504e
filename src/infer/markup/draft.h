// A sentence's translation as words that know their source, while spans and terms are put in.
#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "infer/markup/word_alignment.h"
#include "onmt/documents/marked_text.h"

namespace onmt {

struct DraftWord {
  Piece space;  // what precedes it; may have no text
  MarkedText pieces;
  std::vector<float> shares;  // of each source word; none if no alignment was needed
  bool is_punctuation = false;
  int anchor = -1;  // the number of the span or term that it is; nothing replaces it then

  // The sum of the shares of these source words.
  float share_of(Range source) const;
};

using Draft = std::vector<DraftWord>;

// Where the words of `within` divide best into translations of the source words before `source`
// and of the others: the result has the gain of a cut before each of them, and after the last.
std::vector<float> cut_gains(const Draft& draft, Range within, std::size_t source);

struct TaggedText {
  MarkedText pieces;
  std::set<std::size_t> terms;     // the places of the kText pieces that are terms
  bool has_wordless_pair = false;  // which had words in the source
};

// Writes `draft` with the tags of `source` in it. `words` has the source words of each piece; for
// a tag that is the empty range where it stands.
TaggedText place_tags(const Draft& draft, const MarkedText& source, std::span<const Range> words);

}  // namespace onmt

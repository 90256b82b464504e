// Learns byte-pair merges, repeatably.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/text/vocabulary.h"

namespace onmt {

struct Merge {
  std::string left;
  std::string right;
};

// Learned pieces never join such a character with a digit or with punctuation.
bool is_part_of_word(char32_t character);

// Byte-pair encoding (Sennrich et al. 2016): merges, best first, of pairs that occur at least twice
// in `words`, until there are `count` new symbols. `word_end` is joined to each word's last
// character. Characters outside `alphabet` take part in none.
//
// SentencePiece's own BPE trainer breaks ties by address, and every process of a job must learn the
// same model; this one depends on its input alone.
std::vector<Merge> learn_merges(std::span<const TokenCount> words, const Tokens& alphabet,
                                std::size_t count, std::string_view word_end = "");

}  // namespace onmt

// Applies subword-nmt's byte-pair codes.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/base/random.h"
#include "onmt/text/vocabulary.h"
#include "text/string_map.h"
#include "text/subword/word_cache.h"

namespace onmt {

inline constexpr std::string_view kEndOfWord = "</w>";
inline constexpr std::string_view kBpeCodesHeader = "#version: 0.2";

// The smallest parts of a word: subword-nmt's, or the OpenNMT Tokenizer's.
enum class BpeUnits { kCharacters, kCharactersWithMarks };

// Byte-pair encoding with the codes of subword-nmt. Thread-safe.
class Bpe {
 public:
  using Pieces = std::vector<std::string_view>;
  // A piece of a word as the restricting vocabulary would list it.
  using Spelling = std::function<std::string(std::string_view piece, bool first, bool last)>;

  // Throws UserError, naming `name`, if `codes` is not such a file.
  Bpe(std::string_view codes, const std::string& name, const Tokens& allowed, BpeUnits units);

  // Views into a non-empty `word`. With `random`, each merge is skipped with probability `dropout`
  // (Provilkov et al. 2020). Merges that give a piece outside `allowed` are undone.
  Pieces segment(std::string_view word, double dropout, Random* random,
                 const Spelling& spelling) const;

 private:
  // The offsets at which the word's pieces end.
  std::vector<int> merge(std::string_view word, double dropout, Random* random) const;
  Pieces restrict(std::string_view word, const Pieces& pieces, const Spelling& spelling) const;

  StringMap<int> ranks_;               // by "left right"
  StringMap<std::size_t> left_bytes_;  // by "leftright"
  bool end_is_symbol_ = true;          // version 0.1; later it is part of the last character
  Vocabulary allowed_;
  BpeUnits units_;
  mutable WordCache cache_;
};

}  // namespace onmt

#pragma once

#include <string>
#include <string_view>

#include "onmt/base/random.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/vocabulary.h"

namespace onmt::testing {

// The first lines of both sides of the sample corpus.
inline Tokens sample_sentences() {
  Tokens sentences;
  for (const char* path : {"data/train.en", "data/train.de"}) {
    LineReader reader(path);
    for (std::string_view line; reader.next(line) && reader.line_number() <= 500;) {
      sentences.emplace_back(line);
    }
  }
  return sentences;
}

// Words of random letters, digits, symbols, marks and emoji, with one space between them.
inline std::string random_line(Random& random) {
  constexpr std::string_view kParts[] = {
      "the", "Dog",    "NASA",   "ß",      "e\u0301", "é",   "İ",      "ж",     "Ж", "京",
      "ﬁ",   "½",      "😀",      "\u200D", "7",       "3.5", ".",      ",",     "-", "'",
      "<s>", "&apos;", "<0x41>", "<unk>",  "<blank>", "_",   "&quot;", "\u00AD"};
  std::string line;
  for (std::uint64_t words = 1 + random.below(8); words > 0; --words) {
    for (std::uint64_t parts = 1 + random.below(4); parts > 0; --parts) {
      line += kParts[random.below(std::size(kParts))];
    }
    if (words > 1) line += ' ';
  }
  return line;
}

}  // namespace onmt::testing

// Splits a line into sentences.
#pragma once

#include <string_view>
#include <vector>

namespace onmt {

struct Sentence {
  std::string_view text;  // never blank
  std::string_view gap;   // the white space that followed it; empty after the last
};

// The sentences of a UTF-8 line by Unicode's rules, with no break after the common abbreviations
// of ICU's `locale` ("en", "de") or after an initial. A full stop that stands alone before a word
// breaks too. The views point into `line`. Thread-safe.
std::vector<Sentence> split_sentences(std::string_view line, const char* locale = "en");

}  // namespace onmt

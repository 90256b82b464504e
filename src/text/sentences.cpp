// Splits a line into sentences.
#include "onmt/text/sentences.h"

#include <unicode/uchar.h>

#include <string>
#include <utility>

#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/boundaries.h"

namespace onmt {
namespace {

// As in "J. Smith" or "É. Zola".
bool ends_in_initial(std::string_view text) {
  std::vector<std::string_view> word = split_graphemes(text.substr(text.rfind(' ') + 1));
  return word.size() == 2 && word[1] == "." &&
         u_isupper(static_cast<UChar32>(pop_character(word[0]))) != 0;
}

// Tokenised text is often in lower case too, and Unicode's rules never break before lower case.
void append_tokenised_sentences(std::string_view text, std::vector<Sentence>& sentences) {
  const std::vector<std::string_view> words = split_words(text);
  const char* start = text.data();
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (at + 1 < words.size()) {
      std::string_view next = words[at + 1];
      if (words[at] != "." || words[at].data() == start || !is_letter(pop_character(next)))
        continue;
    }
    if (!sentences.empty()) sentences.back().gap = {sentences.back().text.end(), start};
    sentences.push_back({{start, words[at].end()}, {}});
    if (at + 1 < words.size()) start = words[at + 1].data();
  }
}

}  // namespace

std::vector<Sentence> split_sentences(std::string_view line, const char* locale) {
  line = trim(line);
  icu::BreakIterator& breaks =
      boundaries(TextUnit::kSentence, line, std::string(locale) + "@ss=standard");
  std::vector<Sentence> sentences;
  std::size_t start = 0;
  for (auto end = breaks.next(); end != icu::BreakIterator::DONE; end = breaks.next()) {
    if (std::cmp_not_equal(grapheme_start(line, end), end)) continue;
    const std::string_view sentence = trim(line.substr(start, end - start));
    if (sentence.empty() || (end < std::ssize(line) && ends_in_initial(sentence))) continue;
    append_tokenised_sentences(sentence, sentences);
    start = end;
  }
  return sentences;
}

}  // namespace onmt

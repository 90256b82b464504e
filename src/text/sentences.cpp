// Splits a line into sentences.
#include "onmt/text/sentences.h"

#include <unicode/brkiter.h>
#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/utext.h>

#include <map>
#include <memory>
#include <string>

#include "onmt/base/error.h"
#include "onmt/text/utf8.h"
#include "text/unicode.h"

namespace onmt {
namespace {

// As in "J. Smith".
bool ends_in_initial(std::string_view text) {
  const std::u32string word = to_characters(text.substr(text.rfind(' ') + 1));
  return word.size() == 2 && word[1] == '.' && u_isupper(static_cast<UChar32>(word[0])) != 0;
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
  UErrorCode status = U_ZERO_ERROR;
  // Making one takes far longer than splitting a line.
  thread_local std::map<std::string, std::unique_ptr<icu::BreakIterator>> iterators;
  std::unique_ptr<icu::BreakIterator>& breaks = iterators[locale];
  if (!breaks) {
    const icu::Locale with_abbreviations((std::string(locale) + "@ss=standard").c_str());
    breaks.reset(icu::BreakIterator::createSentenceInstance(with_abbreviations, status));
  }
  const icu::LocalUTextPointer text(
      utext_openUTF8(nullptr, line.data(), std::ssize(line), &status));
  require(U_SUCCESS(status) != 0, "ICU's sentence rules are missing");
  breaks->setText(text.getAlias(), status);

  std::vector<Sentence> sentences;
  std::size_t start = 0;
  for (auto end = breaks->next(); end != icu::BreakIterator::DONE; end = breaks->next()) {
    const std::string_view sentence = trim(line.substr(start, end - start));
    if (sentence.empty() || (end < std::ssize(line) && ends_in_initial(sentence))) continue;
    append_tokenised_sentences(sentence, sentences);
    start = end;
  }
  return sentences;
}

}  // namespace onmt

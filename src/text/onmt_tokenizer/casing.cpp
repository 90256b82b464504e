// Case markup for onmt_tokenize.
#include <unicode/uchar.h>

#include <algorithm>

#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/onmt_tokenizer/word.h"

namespace onmt::onmttok {
namespace {

constexpr std::string_view kCaseMarkSpellings[] = {
    "", "｟mrk_case_modifier_C｠", "｟mrk_begin_case_region_U｠", "｟mrk_end_case_region_U｠"};

bool is_upper_letter(char32_t letter) {
  return u_isupper(static_cast<UChar32>(letter)) != 0;
}
bool is_lower_letter(char32_t letter) {
  return u_islower(static_cast<UChar32>(letter)) != 0;
}

bool could_be_upper(const Word& word) {
  return word.casing == Casing::kUpper ||
         (word.casing == Casing::kCapitalized && to_characters(word.text).size() == 1);
}

// For each word: whether the next one that has a case could be upper case.
std::vector<bool> find_upper_ahead(std::span<const Word> words) {
  std::vector<bool> ahead(words.size());
  for (std::size_t next = words.size(); next-- > 1;) {
    ahead[next - 1] =
        words[next].casing == Casing::kNone ? ahead[next] : could_be_upper(words[next]);
  }
  return ahead;
}

bool continues_soft_region(const Word& word, bool upper_ahead) {
  if (word.casing != Casing::kNone) return could_be_upper(word);
  return !word.is_placeholder() &&
         (upper_ahead || std::ranges::all_of(to_characters(word.text), is_number));
}

}  // namespace

Casing extend_casing(Casing casing, char32_t letter, std::size_t letters) {
  const bool lower = is_lower_letter(letter);
  const bool upper = is_upper_letter(letter);
  if (letters == 0 && (lower || upper)) return lower ? Casing::kLower : Casing::kCapitalized;
  if (letters == 1 && casing == Casing::kCapitalized) return upper ? Casing::kUpper : casing;
  if (casing == Casing::kNone) return lower || upper ? Casing::kMixed : casing;
  return (casing == Casing::kUpper ? upper : lower) ? casing : Casing::kMixed;
}

Casing find_casing(std::string_view text) {
  Casing casing = Casing::kNone;
  std::size_t letters = 0;
  for (const char32_t character : to_characters(text)) {
    if (is_letter(character)) casing = extend_casing(casing, character, letters++);
  }
  return casing;
}

void extract_casing(Word& word) {
  word.casing = find_casing(word.text);
  std::string lowered;
  for (const char32_t character : to_characters(word.text)) {
    append_utf8(lowered, is_upper_letter(character) ? u_tolower(static_cast<UChar32>(character))
                                                    : character);
  }
  word.text = std::move(lowered);
}

std::string restore_casing(std::string_view text, Casing casing) {
  std::string restored;
  for (const char32_t character : to_characters(text)) {
    const bool raise = casing != Casing::kNone && is_letter(character);
    append_utf8(restored, raise ? u_toupper(static_cast<UChar32>(character)) : character);
    if (casing == Casing::kCapitalized) casing = Casing::kNone;
  }
  return restored;
}

std::vector<CaseMarks> plan_case_marks(std::span<const Word> words, bool soft_regions) {
  const std::vector<bool> upper_ahead = find_upper_ahead(words);
  const auto continues_region = [&](std::size_t at) {
    return soft_regions ? continues_soft_region(words[at], upper_ahead[at])
                        : words[at].casing == Casing::kUpper && words[at].continues_word;
  };
  std::vector<CaseMarks> marks(words.size());
  for (std::size_t at = 0; at < words.size(); ++at) {
    const Word& word = words[at];
    if (word.casing == Casing::kUpper ||
        (soft_regions && could_be_upper(word) && upper_ahead[at])) {
      marks[at].before = CaseMark::kBeginUpper;
      while (at + 1 < words.size() && continues_region(at + 1)) ++at;
      marks[at].after = CaseMark::kEndUpper;
    } else if (word.casing == Casing::kCapitalized) {
      marks[at].before = CaseMark::kCapitalize;
    }
  }
  return marks;
}

std::string_view spell(CaseMark mark) {
  return kCaseMarkSpellings[static_cast<int>(mark)];
}

CaseMark read_case_mark(std::string_view token) {
  for (const CaseMark mark : {CaseMark::kCapitalize, CaseMark::kBeginUpper, CaseMark::kEndUpper}) {
    if (token == spell(mark)) return mark;
  }
  return CaseMark::kNone;
}

}  // namespace onmt::onmttok

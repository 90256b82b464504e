// The words that pass between the stages of onmt_tokenize.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/text/vocabulary.h"
#include "text/onmt_tokenizer/settings.h"

// The stages of onmt_tokenize, which gives the tokens of the OpenNMT Tokenizer (pyonmttok).
namespace onmt::onmttok {

// Text between these is never cut or recased.
inline constexpr char32_t kPlaceholderOpen = U'｟';
inline constexpr char32_t kPlaceholderClose = U'｠';
// With its hexadecimal digits, stands for a space inside a token.
inline constexpr std::string_view kEscape = "％";
inline constexpr int kEscapeDigits = 4;

enum class Casing { kNone, kLower, kCapitalized, kUpper, kMixed };

// A word or subword, and how it meets its neighbours.
struct Word {
  std::string text;
  Casing casing = Casing::kNone;
  bool joins_left = false;
  bool joins_right = false;
  bool keeps_marks_apart = false;  // its joiners and spacers are tokens of their own
  bool after_space_mark = false;   // SentencePiece saw a space before it
  bool continues_word = false;     // a subword other than the first

  bool is_placeholder() const;
};

// Defined in split.cpp.

std::vector<Word> split_text(std::string_view text, const OnmtTokSettings& settings);

// Defined in casing.cpp.

// The casing of `letters` letters of casing `casing`, followed by `letter`.
Casing extend_casing(Casing casing, char32_t letter, std::size_t letters);
Casing find_casing(std::string_view text);
// Puts the text in lower case and records what it was.
void extract_casing(Word& word);
std::string restore_casing(std::string_view text, Casing casing);

enum class CaseMark { kNone, kCapitalize, kBeginUpper, kEndUpper };

struct CaseMarks {
  CaseMark before = CaseMark::kNone;
  CaseMark after = CaseMark::kNone;
};

// One per word. A soft region runs on across words, numbers and punctuation.
std::vector<CaseMarks> plan_case_marks(std::span<const Word> words, bool soft_regions);
std::string_view spell(CaseMark mark);
CaseMark read_case_mark(std::string_view token);

}  // namespace onmt::onmttok

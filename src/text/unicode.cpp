// Character classes, case and normal forms, and the words of a text.
#include "onmt/text/unicode.h"

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include "onmt/base/error.h"
#include "onmt/text/scripts.h"
#include "onmt/text/utf8.h"

#include <algorithm>

namespace onmt {
namespace {

bool in_categories(char32_t character, std::uint32_t mask) {
  return (U_GET_GC_MASK(static_cast<UChar32>(character)) & mask) != 0;
}

icu::UnicodeString to_icu(std::string_view text) {
  return icu::UnicodeString::fromUTF8({text.data(), static_cast<std::int32_t>(text.size())});
}

std::string from_icu(const icu::UnicodeString& text) {
  std::string bytes;
  text.toUTF8String(bytes);
  return bytes;
}

}  // namespace

bool is_space(char32_t character) {
  if (character < 0x80) {
    return (character >= '\t' && character <= '\r') || (character >= 0x1C && character <= ' ');
  }
  return u_isUWhiteSpace(static_cast<UChar32>(character)) != 0;
}

bool is_letter(char32_t character) {
  return in_categories(character, U_GC_L_MASK);
}
bool is_mark(char32_t character) {
  return in_categories(character, U_GC_M_MASK);
}
bool is_number(char32_t character) {
  return in_categories(character, U_GC_N_MASK);
}
bool is_punctuation(char32_t character) {
  return in_categories(character, U_GC_P_MASK);
}
bool is_symbol(char32_t character) {
  return in_categories(character, U_GC_S_MASK);
}
bool is_decimal_digit(char32_t character) {
  return in_categories(character, U_GC_ND_MASK);
}

std::string to_lower(std::string_view text) {
  return from_icu(to_icu(text).toLower(icu::Locale::getRoot()));
}

std::string to_upper(std::string_view text) {
  return from_icu(to_icu(text).toUpper(icu::Locale::getRoot()));
}

std::string decompose(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* nfd = icu::Normalizer2::getNFDInstance(status);
  require(U_SUCCESS(status) != 0, "ICU's normalisation data is missing");
  return from_icu(nfd->normalize(to_icu(text), status));
}

std::string strip_accents(std::string_view text) {
  std::string stripped;
  for (const char32_t character : to_characters(decompose(text))) {
    if (!in_categories(character, U_GC_MN_MASK)) append_utf8(stripped, character);
  }
  return stripped;
}

std::string in_unicode_form(std::string_view text, UnicodeForm form) {
  if (form == UnicodeForm::kNfc) return to_nfc(text);
  return form == UnicodeForm::kNfd ? decompose(text) : std::string(text);
}

std::string to_plain_capitals(std::string_view text) {
  const auto has_case = [](std::string_view grapheme) {
    const char32_t base = pop_character(grapheme);
    return is_letter(base) && u_hasBinaryProperty(static_cast<UChar32>(base), UCHAR_CASED) != 0;
  };
  std::string capitals;
  for (const std::string_view grapheme : split_graphemes(text)) {
    capitals += has_case(grapheme) ? strip_accents(to_upper(grapheme)) : to_upper(grapheme);
  }
  return capitals;
}

std::u32string to_characters(std::string_view text) {
  std::u32string characters;
  characters.reserve(text.size());
  while (!text.empty()) characters += pop_character(text);
  return characters;
}

void append_isolated(std::string& text, char32_t character) {
  text += ' ';
  append_utf8(text, character);
  text += ' ';
}

std::string_view pop_character_bytes(std::string_view& text) {
  const std::string_view whole = text;
  pop_character(text);
  return whole.substr(0, whole.size() - text.size());
}

std::string_view trim_end(std::string_view text) {
  while (!text.empty()) {
    std::size_t start = text.size() - 1;
    while (start > 0 && is_continuation_byte(text[start])) --start;
    std::string_view last = text.substr(start);
    if (!is_space(pop_character(last)) || !last.empty()) break;
    text = text.substr(0, start);
  }
  return text;
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  const char* start = text.data();
  while (!text.empty()) {
    const char* here = text.data();
    if (!is_space(pop_character(text))) continue;
    if (here != start) words.emplace_back(start, here);
    start = text.data();
  }
  if (text.data() != start) words.emplace_back(start, text.data());
  return words;
}

bool is_listed(std::string_view word, std::string_view list) {
  return std::ranges::count(split_words(list), word) > 0;
}

}  // namespace onmt

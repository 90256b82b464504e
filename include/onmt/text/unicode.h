// Character classes, case and normal forms, and the words of a text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "onmt/base/strings.h"
#include "onmt/text/text_options.h"

namespace onmt {

// White space as Python's str.split and str.strip see it.
bool is_space(char32_t character);

// Unicode's general categories L, M, N, P and S.
bool is_letter(char32_t character);
bool is_mark(char32_t character);
bool is_number(char32_t character);
bool is_punctuation(char32_t character);
bool is_symbol(char32_t character);
// Category Nd: 0 to 9 in any script.
bool is_decimal_digit(char32_t character);

// Full case mappings, the same in every locale.
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
// NFD, and NFD without the non-spacing marks.
std::string decompose(std::string_view text);
std::string strip_accents(std::string_view text);
std::string in_unicode_form(std::string_view text, UnicodeForm form);
// Capitals without accents, in the scripts that have capitals. In others the marks are vowels and
// tones, and everything stays.
std::string to_plain_capitals(std::string_view text);

std::u32string to_characters(std::string_view text);

// Appends `character` between two spaces.
void append_isolated(std::string& text, char32_t character);

inline bool is_continuation_byte(char byte) {
  return (byte & 0xC0) == 0x80;
}

// Removes and returns the bytes of the first character of a non-empty `text`.
std::string_view pop_character_bytes(std::string_view& text);

std::string_view trim_end(std::string_view text);

// The runs between white space.
std::vector<std::string_view> split_words(std::string_view text);
// Whether `word` is one of the words of `list`, such as "de es fr".
bool is_listed(std::string_view word, std::string_view list);

}  // namespace onmt

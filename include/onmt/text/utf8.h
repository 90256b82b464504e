// Checks, repairs and walks UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace onmt {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

// The offset of the first byte that begins no well-formed sequence, or npos.
std::size_t find_invalid_utf8(std::string_view text);

// `text` with U+FFFD in place of each ill-formed byte.
std::string repair_utf8(std::string_view text);

// Removes and returns the first character of a non-empty `text`; U+FFFD for an ill-formed byte.
char32_t pop_character(std::string_view& text);

void append_utf8(std::string& text, char32_t character);

// `text` without the Unicode white space around it.
std::string_view trim(std::string_view text);

inline constexpr std::string_view kUtf8ByteOrderMark = "\xEF\xBB\xBF";

// `text` without the U+FEFF that it starts with, if any.
inline std::string_view without_byte_order_marks(std::string_view text) {
  while (text.starts_with(kUtf8ByteOrderMark)) text.remove_prefix(kUtf8ByteOrderMark.size());
  return text;
}

inline bool is_blank(std::string_view text) {
  return trim(text).empty();
}

}  // namespace onmt

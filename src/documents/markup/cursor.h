// A position in a text, for the small scanners of this module.
#pragma once

#include <cstddef>
#include <string_view>

#include "onmt/base/strings.h"

namespace onmt {

inline bool is_word_byte(char byte) {
  return is_ascii_letter(byte) || is_ascii_digit(byte) || byte == '_';
}
inline bool is_ascii_space(char byte) {
  return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

// Each `take` moves past what it finds, and otherwise stays.
struct TextCursor {
  // NUL at the end.
  char peek() const { return at < text.size() ? text[at] : '\0'; }

  bool take(std::string_view expected) {
    if (!text.substr(at).starts_with(expected)) return false;
    at += expected.size();
    return true;
  }

  bool take_one_of(std::string_view bytes) {
    if (at == text.size() || bytes.find(text[at]) == std::string_view::npos) return false;
    ++at;
    return true;
  }

  template <typename Predicate>
  std::string_view take_while(Predicate accepts) {
    const std::size_t start = at;
    while (at < text.size() && accepts(text[at])) ++at;
    return text.substr(start, at - start);
  }

  bool skip_spaces() { return !take_while(is_ascii_space).empty(); }

  std::string_view text;
  std::size_t at = 0;
};

}  // namespace onmt

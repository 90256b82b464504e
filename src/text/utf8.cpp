// Checks, repairs and walks UTF-8.
#include "onmt/text/utf8.h"

#include <unicode/utf8.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// The length of the well-formed sequence that starts a non-empty `text`, or 0.
std::size_t decode_first(std::string_view text, char32_t& character) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  const auto available = static_cast<std::int32_t>(std::min<std::size_t>(text.size(), 4));
  std::int32_t length = 0;
  UChar32 decoded = 0;
  U8_NEXT(bytes, length, available, decoded);
  character = decoded < 0 ? kReplacementCharacter : static_cast<char32_t>(decoded);
  return decoded < 0 ? 0 : static_cast<std::size_t>(length);
}

}  // namespace

std::size_t find_invalid_utf8(std::string_view text) {
  constexpr std::uint64_t kHighBits = 0x8080808080808080;
  for (std::size_t at = 0; at < text.size();) {
    std::uint64_t eight = kHighBits;
    if (text.size() - at >= sizeof eight) std::memcpy(&eight, text.data() + at, sizeof eight);
    char32_t character = 0;
    const std::size_t length =
        (eight & kHighBits) == 0 ? sizeof eight : decode_first(text.substr(at), character);
    if (length == 0) return at;
    at += length;
  }
  return std::string_view::npos;
}

std::string repair_utf8(std::string_view text) {
  std::string repaired;
  while (!text.empty()) append_utf8(repaired, pop_character(text));
  return repaired;
}

char32_t pop_character(std::string_view& text) {
  char32_t character = 0;
  text.remove_prefix(std::max<std::size_t>(decode_first(text, character), 1));
  return character;
}

void append_utf8(std::string& text, char32_t character) {
  std::uint8_t bytes[U8_MAX_LENGTH];
  std::size_t length = 0;
  U8_APPEND_UNSAFE(bytes, length, character);
  text.append(reinterpret_cast<const char*>(bytes), length);
}

std::string_view trim(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(pop_character(rest));) text = rest;
  return trim_end(text);
}

}  // namespace onmt

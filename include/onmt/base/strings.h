// Cuts, joins and parses strings as bytes. What needs to know Unicode is in onmt/text/unicode.h.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onmt {

inline bool is_ascii_digit(char byte) {
  return byte >= '0' && byte <= '9';
}

inline bool is_ascii_letter(char byte) {
  return (byte | ' ') >= 'a' && (byte | ' ') <= 'z';
}

// Changes only A to Z, so every byte keeps its place.
std::string ascii_lower(std::string_view text);

// Every field, empty ones included.
std::vector<std::string_view> split(std::string_view text, std::string_view separator);
std::string join(std::span<const std::string> parts, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Returns the text before the first `separator`, or all of it, and removes both from `text`.
inline std::string_view pop_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

// Nothing unless all of `digits` is one number that fits `Int`.
template <typename Int>
std::optional<Int> parse_integer(std::string_view digits, int base = 10) {
  Int number = 0;
  const auto [stop, status] = std::from_chars(digits.begin(), digits.end(), number, base);
  return status == std::errc() && stop == digits.end() ? std::optional(number) : std::nullopt;
}

// A copy of the map's value, which is empty if there is no such key.
template <typename Map>
auto value_or_empty(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? typename Map::mapped_type() : found->second;
}

}  // namespace onmt

// Applies SentencePiece's compiled normalisation rules.
#include "text/subword/character_map.h"

#include <cstring>

#include "onmt/base/error.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// The fields of a unit of the trie.
std::uint32_t label_of(std::uint32_t unit) {
  return unit & 0x800000FF;
}
std::uint32_t offset_of(std::uint32_t unit) {
  return (unit >> 10) << ((unit & 0x200) >> 6);
}
std::uint32_t value_of(std::uint32_t unit) {
  return unit & 0x7FFFFFFF;
}
bool has_leaf(std::uint32_t unit) {
  return (unit & 0x100) != 0;
}

}  // namespace

CharacterMap::CharacterMap(std::string_view compiled) {
  if (compiled.empty()) return;
  std::uint32_t trie_bytes = 0;
  if (compiled.size() >= sizeof trie_bytes) {
    std::memcpy(&trie_bytes, compiled.data(), sizeof trie_bytes);
    compiled.remove_prefix(sizeof trie_bytes);
  }
  if (trie_bytes == 0 || trie_bytes % sizeof(std::uint32_t) != 0 || trie_bytes > compiled.size()) {
    throw UserError("the tokeniser's normalisation rules are damaged");
  }
  trie_.resize(trie_bytes / sizeof(std::uint32_t));
  std::memcpy(trie_.data(), compiled.data(), trie_bytes);
  replacements_ = compiled.substr(trie_bytes);
}

std::optional<std::string_view> CharacterMap::shortest_rule(std::string_view text) const {
  std::size_t node = offset_of(trie_[0]);
  for (const char byte : text) {
    const std::uint32_t label = byte & 0xFF;
    node ^= label;
    if (label == 0 || node >= trie_.size() || label_of(trie_[node]) != label) break;
    const std::uint32_t unit = trie_[node];
    node ^= offset_of(unit);
    if (has_leaf(unit) && node < trie_.size() && value_of(trie_[node]) < replacements_.size()) {
      return replacements_.c_str() + value_of(trie_[node]);
    }
  }
  return std::nullopt;
}

void CharacterMap::append_grapheme(std::string_view grapheme, std::string& normalized) const {
  constexpr std::size_t kMostBytesAsOne = 5;
  if (grapheme.size() <= kMostBytesAsOne) {
    if (const auto replacement = shortest_rule(grapheme)) {
      normalized += *replacement;
      return;
    }
  }
  while (!grapheme.empty()) {
    const std::string_view character = pop_character_bytes(grapheme);
    normalized += shortest_rule(character).value_or(character);
  }
}

std::string CharacterMap::apply(std::string_view text) const {
  if (trie_.empty()) return std::string(text);
  std::string normalized;
  for (const std::string_view grapheme : split_graphemes(text)) {
    append_grapheme(grapheme, normalized);
  }
  return normalized;
}

}  // namespace onmt

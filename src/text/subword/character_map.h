// Applies SentencePiece's compiled normalisation rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onmt {

// SentencePiece's compiled normalisation rules, applied as the `tokenizers` package applies them:
// by grapheme and with the shortest rule, where SentencePiece itself takes the longest.
class CharacterMap {
 public:
  // No bytes are no rules. Throws UserError if they are malformed.
  explicit CharacterMap(std::string_view compiled);

  std::string apply(std::string_view text) const;

 private:
  std::optional<std::string_view> shortest_rule(std::string_view text) const;
  void append_grapheme(std::string_view grapheme, std::string& normalized) const;

  std::vector<std::uint32_t> trie_;  // a double array in the layout of darts-clone
  std::string replacements_;         // each ends in NUL
};

}  // namespace onmt

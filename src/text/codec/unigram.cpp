// XLM-R's tokeniser as the `tokenizers` package implements it, since embedding models were trained
// with its ids. The SentencePiece library gives others for decomposed Vietnamese and Korean, for
// half-width kana, for some control characters and for ties, so it cannot take this file's place.

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>

#include "onmt/base/error.h"
#include "onmt/text/scripts.h"
#include "onmt/text/utf8.h"
#include "text/codec/imported_tokenizers.h"
#include "text/subword/spm_spec.h"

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

// SentencePiece's compiled normalisation rules, applied as the `tokenizers` package applies them:
// by grapheme and with the shortest rule, where SentencePiece itself takes the longest.
class CharacterMap {
 public:
  // No bytes are no rules. Throws UserError if they are malformed.
  explicit CharacterMap(std::string_view compiled) {
    if (compiled.empty()) return;
    std::uint32_t trie_bytes = 0;
    if (compiled.size() >= sizeof trie_bytes) {
      std::memcpy(&trie_bytes, compiled.data(), sizeof trie_bytes);
      compiled.remove_prefix(sizeof trie_bytes);
    }
    if (trie_bytes == 0 || trie_bytes % sizeof(std::uint32_t) != 0 ||
        trie_bytes > compiled.size()) {
      throw UserError("the tokeniser's normalisation rules are damaged");
    }
    trie_.resize(trie_bytes / sizeof(std::uint32_t));
    std::memcpy(trie_.data(), compiled.data(), trie_bytes);
    replacements_ = compiled.substr(trie_bytes);
  }

  std::string apply(std::string_view text) const {
    if (trie_.empty()) return std::string(text);
    std::string normalized;
    for (const std::string_view grapheme : split_graphemes(text)) {
      append_grapheme(grapheme, normalized);
    }
    return normalized;
  }

 private:
  std::optional<std::string_view> shortest_rule(std::string_view text) const {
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

  void append_grapheme(std::string_view grapheme, std::string& normalized) const {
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

  std::vector<std::uint32_t> trie_;  // a double array in the layout of darts-clone
  std::string replacements_;         // each ends in NUL
};

class UnigramTokenizer final : public Segmenter {
 public:
  // The pieces of `spec` are the vocabulary's first tokens.
  UnigramTokenizer(const SpmSpec& spec, Vocabulary vocabulary)
      : vocabulary_(std::move(vocabulary)), character_map_(spec.character_map) {
    constexpr double kUnknownPenalty = 10;
    for (const SpmSpec::Piece& piece : spec.pieces) {
      scores_.push_back(piece.score);
      longest_piece_ = std::max(longest_piece_, piece.text.size());
    }
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
  }

  void segment(Side /*side*/, std::string_view text, Random* /*random*/,
               Tokens& tokens) const override {
    const std::string normalized = character_map_.apply(text);
    for (std::string_view word : split_words(normalized)) {
      if (word.starts_with(kSpaceMark)) word.remove_prefix(kSpaceMark.size());
      for (const std::string_view part : split(word, kSpaceMark)) {
        append_best_pieces(std::string(kSpaceMark).append(part), tokens);
      }
    }
  }

  std::string merge(const Tokens& tokens) const override {
    return std::string(trim(replace_all(join(tokens, ""), kSpaceMark, " ")));
  }

 private:
  // The best segmentation of the text up to one byte.
  struct Path {
    double score = -std::numeric_limits<double>::infinity();
    std::size_t last_start = 0;
    bool ends_unknown = false;
  };

  std::vector<Path> find_best_paths(std::string_view word) const {
    std::vector<Path> paths(word.size() + 1);
    paths[0].score = 0;
    for (std::string_view rest = word; !rest.empty(); pop_character(rest)) {
      const std::size_t start = word.size() - rest.size();
      std::string_view beyond = rest;
      for (bool single = true; !beyond.empty(); single = false) {
        pop_character(beyond);
        const std::size_t length = rest.size() - beyond.size();
        if (length > longest_piece_ && !single) break;
        const TokenId id = vocabulary_.find(rest.substr(0, length));
        const bool unknown = id == kNoToken || id >= std::ssize(scores_);
        if (unknown && !single) continue;
        const double score = paths[start].score + (unknown ? unknown_score_ : scores_[id]);
        if (score > paths[start + length].score) paths[start + length] = {score, start, unknown};
      }
    }
    return paths;
  }

  // A run of unknown characters is one token.
  void append_best_pieces(std::string_view word, Tokens& tokens) const {
    const std::vector<Path> paths = find_best_paths(word);
    const auto first = std::ssize(tokens);
    for (std::size_t end = word.size(); end > 0;) {
      std::size_t start = paths[end].last_start;
      while (paths[end].ends_unknown && paths[start].ends_unknown) start = paths[start].last_start;
      tokens.emplace_back(word.substr(start, end - start));
      end = start;
    }
    std::reverse(tokens.begin() + first, tokens.end());
  }

  Vocabulary vocabulary_;
  CharacterMap character_map_;
  std::vector<float> scores_;  // by id
  double unknown_score_ = 0;
  std::size_t longest_piece_ = 0;
};

}  // namespace

SegmenterPtr make_unigram_tokenizer(const CodecContents& contents) {
  SpmSpec spec;
  if (!spec.parse(contents.recipe.files.source.model)) {
    throw UserError("the tokeniser's unigram model is damaged");
  }
  return std::make_shared<UnigramTokenizer>(spec, contents.vocabularies.source);
}

}  // namespace onmt

// Learns the characters and pieces that a SentencePiece model lacks for some text.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "onmt/text/resize.h"
#include "text/subword/spm_spec.h"

namespace onmt {

// New pieces are merges of the model's own pieces and the new characters. A BPE model therefore
// cuts as before and then merges further, and a unigram model gains longer choices.
class PieceLearner {
 public:
  PieceLearner(SpmSpec model, const ExtensionOptions& options);

  bool has_piece(std::string_view token) const { return pieces_.find(token) != kNoToken; }
  // A line as the model cuts it. `unknown` says which tokens stand for text that it cannot spell.
  void add_line(const Tokens& tokens, const std::vector<bool>& unknown);
  // The characters, then the longer pieces, with their scores.
  std::vector<SpmSpec::Piece> learn() const;

 private:
  void add_characters(std::string_view text);
  void add_symbol(const std::string& text, bool is_new);
  void end_word();
  std::string spelled(std::string_view symbols) const;
  bool holds_new(std::string_view symbols) const;
  Tokens learn_longer(const std::vector<TokenCount>& words, const Tokens& alphabet) const;
  std::map<std::string, std::int64_t> count_uses(const std::vector<TokenCount>& words,
                                                 const Tokens& candidates) const;

  // A piece or a new character. Words spell each as one code point, since learn_merges begins
  // from characters.
  struct Symbol {
    std::string text;
    bool is_new = false;
    bool is_letters = false;
    std::int64_t count = 0;
  };

  SpmSpec model_;
  const ExtensionOptions& options_;
  Vocabulary pieces_;
  std::vector<Symbol> symbols_;
  std::map<std::string, std::size_t> symbol_numbers_;
  std::string word_;
  TokenCounter words_;
  std::int64_t symbols_in_words_ = 0;
};

}  // namespace onmt

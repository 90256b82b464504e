// The onmt_tokenize transform, which gives pyonmttok's tokens.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/onmt_tokenizer/word.h"
#include "text/subword/bpe.h"
#include "text/subword/sentencepiece.h"

namespace onmt {

// The subword model of one side: at most one of the two.
struct SubwordModel {
  std::shared_ptr<const SentencePiece> sentencepiece;
  std::shared_ptr<const Bpe> bpe;
  Sampling sampling;  // for BPE, `alpha` is the dropout

  bool samples() const { return bpe ? sampling.alpha > 0 : sentencepiece && sampling.enabled(); }
};

// One side of the onmt_tokenize transform. Thread-safe.
class OnmtTokenizer {
 public:
  OnmtTokenizer(OnmtTokSettings settings, SubwordModel subwords);

  // Appends to `tokens`. Subwords are sampled only with `random`.
  void tokenize(std::string_view text, Random* random, Tokens& tokens) const;
  std::string detokenize(const Tokens& tokens) const;

  Tokens specials() const;

 private:
  using Word = onmttok::Word;

  std::vector<Word> cut_with_bpe(const Word& word, Random* random) const;
  std::vector<Word> cut_with_sentencepiece(const Word& word, Random* random) const;
  void append_subwords(const Word& word, Random* random, std::vector<Word>& words) const;
  void append_annotated(std::span<const Word> words, std::size_t at, Tokens& tokens) const;
  Word read_annotated(std::string_view token) const;

  OnmtTokSettings settings_;
  SubwordModel subwords_;
};

}  // namespace onmt

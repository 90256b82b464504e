// Segments text with a SentencePiece model, with seeded sampling.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/base/random.h"
#include "onmt/text/vocabulary.h"
#include "text/subword/spm_spec.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace onmt {

class PieceSampler;
class WordCache;

// Subword regularisation (Kudo 2018), or BPE-dropout for a BPE model.
struct Sampling {
  int nbest = 1;
  double alpha = 0;

  bool enabled() const { return nbest != 0 && nbest != 1; }
};

// A loaded SentencePiece model. Thread-safe.
class SentencePiece {
 public:
  // Throws UserError, naming `name`, if `model` is not one. With `allowed`, other pieces of more
  // than one character are not produced.
  SentencePiece(std::string_view model, const std::string& name, const Tokens& allowed = {});
  ~SentencePiece();

  // Appends to `pieces`; an unknown piece keeps its spelling. Samples only with `random`.
  void encode(std::string_view text, const Sampling& sampling, Random* random,
              Tokens& pieces) const;
  // The same, but a literal U+2581 is spelled in bytes instead of being read as a space. For a
  // model that has byte pieces and no piece with a NUL.
  void encode_spelling_marks(std::string_view text, const Sampling& sampling, Random* random,
                             Tokens& pieces) const;
  std::string decode(const Tokens& pieces) const;

 private:
  void encode_best(std::string_view text, Tokens& pieces) const;
  void encode_whole(std::string_view text, Tokens& pieces) const;
  void encode_word(std::string_view word, std::vector<int>& ids, Tokens& pieces) const;

  const PieceSampler& sampler() const;
  void sample(std::string_view text, const Sampling& sampling, Random& random,
              Tokens& pieces) const;
  void sample_nbest(std::string_view text, const Sampling& sampling, Random& random,
                    Tokens& pieces) const;

  std::unique_ptr<sentencepiece::SentencePieceProcessor> processor_;
  SpmSpec::Algorithm algorithm_;
  std::vector<bool> is_normal_;       // by id
  std::unique_ptr<WordCache> cache_;  // only if words are segmented independently
  mutable std::once_flag sampler_made_;
  mutable std::unique_ptr<PieceSampler> sampler_;  // made when training first needs it
};

}  // namespace onmt

// Looks for damage, repeats and unknown tokens in the corpora.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onmt/data/corpora.h"
#include "onmt/data/options.h"

namespace onmt {

class TextCodec;

// How often something was found, and where first.
struct Finding {
  std::string what;  // "NUL", "empty source", "repeats an earlier pair"
  std::int64_t count = 0;
  std::string first;  // "train.en line 12"
};

struct CorpusSurvey {
  std::string name;
  bool is_validation = false;
  std::int64_t pairs = 0;
  std::vector<Finding> damage;   // lines, over the whole corpus
  std::vector<Finding> repeats;  // duplicates; validation lines that occur in training
  // The rest is of the pairs that were tokenised: all, or a random sample of a big corpus.
  std::int64_t tokenised_pairs = 0;
  std::vector<Finding> drops;
  Sided<std::int64_t> tokens, unknown_tokens, longest;
};

struct Survey {
  std::vector<CorpusSurvey> corpora;
  std::int64_t cache_bytes = 0;     // disk for unpacked copies and indices
  std::int64_t loader_bytes = 0;    // an estimate of the loader's memory
  std::vector<std::string> errors;  // what would stop `train`; `text` leaves them out

  std::string text() const;  // lines, each ending in LF
  std::string json() const;  // one object
};

// Reads every pair. It throws only if a file cannot be read.
Survey survey_corpora(const Corpora& corpora, const TextCodec& codec, const BatchOptions& options);

}  // namespace onmt

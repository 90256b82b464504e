// Loads and batches the validation sets.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onmt/data/corpora.h"
#include "onmt/data/options.h"
#include "onmt/data/update.h"
#include "onmt/text/codec.h"

namespace onmt {

struct ValidationPair {
  RawPair text;  // as in the files
  std::vector<std::int32_t> source, target;
};

struct ValidationSet {
  std::string name;                   // "valid", "valid_news"
  std::vector<ValidationPair> pairs;  // in file order
  BatchSize total;
  TextCodec codec;  // with this set's transforms, for decoding hypotheses

  // All pairs, sorted by length and cut by -valid_batch_size and `limit`. The batches point into
  // `pairs`, and a pair's `number` is its index there.
  std::vector<MicroBatch> batches(const BatchOptions& options, const BatchSize& limit) const;
};

// Tokenised without sampling or noise. Empty, filtered and over-long pairs are left out and named
// in the log; a set with no pair left throws UserError.
std::vector<ValidationSet> load_validation_sets(const Corpora& corpora, const TextCodec& codec,
                                                const BatchOptions& options);

}  // namespace onmt

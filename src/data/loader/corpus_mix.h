// Mixes and shuffles the corpora into epochs.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "onmt/data/corpora.h"

namespace onmt {

// One use of one training pair.
struct Draw {
  int corpus = 0;
  std::int64_t pass = 0;    // how often its corpus has been gone through before
  std::int64_t number = 0;  // among the corpus's filled pairs

  auto operator<=>(const Draw&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Which pairs each epoch holds. Corpora contribute in proportion to their weights, and an epoch
// ends when the slowest has been seen once. Every pass over a corpus has its own full shuffle.
class CorpusMix {
 public:
  // With -single_pass, an epoch is every pair once, whatever the weights.
  CorpusMix(std::span<const Corpus> corpora, const CorpusTransforms& top_level,
            const BatchOptions& batch, std::uint64_t seed);

  std::int64_t draws_per_epoch(std::size_t corpus) const { return shares_[corpus].draws_per_epoch; }
  std::int64_t epoch_pairs() const { return epoch_pairs_; }
  // About `end - begin` draws, sorted: that stretch of an epoch (from 0). Stretches that tile the
  // epoch hold each of its draws exactly once.
  std::vector<Draw> draws(std::int64_t epoch, std::int64_t begin, std::int64_t end) const;

 private:
  struct Share {
    std::int64_t pairs = 0;
    std::int64_t draws_per_epoch = 0;
  };

  std::vector<Share> shares_;
  std::int64_t epoch_pairs_ = 0;
  std::uint64_t seed_;
};

// `count` different numbers below `size`, or all, in rising order; the same at every call.
std::vector<std::int64_t> sample_numbers(std::int64_t size, std::int64_t count);
// The indices of as many pairs: blank ones among them, but none that the filters dropped.
std::vector<std::int64_t> sample_lines(const Corpus& corpus, std::int64_t count);

}  // namespace onmt

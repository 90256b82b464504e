// Cuts pairs that are sorted by length into batches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "onmt/base/random.h"
#include "onmt/data/options.h"
#include "onmt/data/update.h"

namespace onmt {

// How pairs that are sorted by length become batches. Saved cursors hold these numbers.
struct BatchRecipe {
  enum class Unit { kSentences = 0, kPaddedTokens = 1, kUpdateTokens = 2 };

  Unit unit = Unit::kSentences;
  int size = 1;
  int multiple = 1;

  static BatchRecipe of(const BatchOptions& options);
  bool operator==(const BatchRecipe&) const = default;
};

// Pairs in their final order. Under kUpdateTokens a batch is only `multiple` pairs, and an update
// takes as many batches as its tokens allow.
struct BatchList {
  std::vector<SentencePair> pairs;
  std::vector<std::size_t> starts = {0};  // of each batch, then the end

  std::size_t size() const { return starts.size() - 1; }
  std::span<const SentencePair> operator[](std::size_t batch) const {
    return std::span(pairs).subspan(starts[batch], starts[batch + 1] - starts[batch]);
  }
  void add(std::span<const SentencePair> batch) {
    pairs.insert(pairs.end(), batch.begin(), batch.end());
    starts.push_back(pairs.size());
  }
};

BatchSize size_of(std::span<const SentencePair> pairs);

// Sorts by source and then target length, and cuts batches as OpenNMT-py does. Not for
// kUpdateTokens.
BatchList sorted_batches(std::vector<SentencePair> pairs, const BatchRecipe& recipe);

// Batches of pairs of like length, in random order.
BatchList shuffled_batches(std::vector<SentencePair> pairs, const BatchRecipe& recipe,
                           Random random);

// Part `part` of `parts` consecutive ones with about equal tokens; possibly empty. The cuts fall on
// multiples of `multiple` if there are pairs enough.
std::span<const SentencePair> even_share(std::span<const SentencePair> pairs, int part, int parts,
                                         int multiple);

// Appends `pairs` as one micro-batch, or as few of about equal size that each fit `limit`.
void append_micro_batches(std::span<const SentencePair> pairs, const BatchSize& limit, int multiple,
                          std::vector<MicroBatch>& micro_batches);

}  // namespace onmt

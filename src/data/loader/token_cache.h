// Keeps the ids of pairs that were already tokenised.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "data/loader/corpus_encoder.h"
#include "data/loader/corpus_mix.h"
#include "onmt/data/update.h"

namespace onmt {

// The ids of pairs already tokenised, within a fixed amount of memory. Any number of threads may
// call `find` while none calls `store`.
class TokenCache {
 public:
  // Corpora whose transforms are random, or which are far too big for it, are not cached.
  TokenCache(std::span<const CorpusEncoder> encoders, std::int64_t max_bytes);

  bool contains(const Draw& draw) const;
  // If the pair is known, overwrites `ids`.
  std::optional<DropReason> find(const Draw& draw, Sided<TokenIds>& ids) const;
  // Does nothing once the cache is full.
  void store(const Draw& draw, DropReason reason, const SentencePair& pair);

 private:
  std::vector<std::vector<std::uint32_t>> places_;  // [corpus][number]: 1 + its place in `records_`
  std::deque<TokenId> records_;                     // as append_record writes them
  std::size_t capacity_ = 0;
};

}  // namespace onmt

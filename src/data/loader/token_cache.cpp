// Keeps the ids of pairs that were already tokenised.
#include "data/loader/token_cache.h"

#include "data/loader/encoded_pairs.h"

namespace onmt {
namespace {

// A corpus is worth caching if its table of places takes no more than this part of the memory.
constexpr std::int64_t kPlacesShare = 16;

}  // namespace

TokenCache::TokenCache(std::span<const CorpusEncoder> encoders, std::int64_t max_bytes) {
  const std::int64_t words = max_bytes / static_cast<std::int64_t>(sizeof(TokenId));
  std::int64_t places = 0;
  for (const CorpusEncoder& encoder : encoders) {
    const std::int64_t pairs = encoder.corpus().filled_pairs();
    const bool is_cached = encoder.deterministic() && (places + pairs) * kPlacesShare <= words;
    places += std::ssize(places_.emplace_back(is_cached ? pairs : 0));
  }
  capacity_ = words - places;
}

bool TokenCache::contains(const Draw& draw) const {
  return !places_[draw.corpus].empty() && places_[draw.corpus][draw.number] != 0;
}

std::optional<DropReason> TokenCache::find(const Draw& draw, Sided<TokenIds>& ids) const {
  if (!contains(draw)) return std::nullopt;
  const auto record = records_.begin() + (places_[draw.corpus][draw.number] - 1);
  const auto source = record + kRecordHeaderWords;
  const auto target = source + record[1];
  ids.source.assign(source, target);
  ids.target.assign(target, target + record[2]);
  return static_cast<DropReason>(record[0]);
}

void TokenCache::store(const Draw& draw, DropReason reason, const SentencePair& pair) {
  std::vector<std::uint32_t>& places = places_[draw.corpus];
  if (places.empty() || places[draw.number] != 0) return;
  if (records_.size() + kRecordHeaderWords + pair.source.size() + pair.target.size() > capacity_)
    return;
  places[draw.number] = records_.size() + 1;
  append_record(records_, {reason, pair});
}

}  // namespace onmt

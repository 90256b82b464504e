// Learns byte-pair merges, repeatably.
#include "text/subword/learn_merges.h"

#include <algorithm>
#include <cstdint>
#include <queue>
#include <unordered_map>
#include <utility>

#include "onmt/text/unicode.h"
#include "text/string_map.h"

namespace onmt {
namespace {

class MergeLearner {
 public:
  MergeLearner(std::span<const TokenCount> words, const Tokens& alphabet,
               std::string_view word_end) {
    for (const std::string& character : alphabet) symbol_for(character, 1);
    for (const TokenCount& word : words) {
      TokenIds symbols;
      for (std::string_view rest = word.token; !rest.empty();) {
        const auto known = ids_.find(pop_character_bytes(rest));
        symbols.push_back(known == ids_.end() ? kNoToken : known->second);
      }
      if (!symbols.empty() && symbols.back() != kNoToken) {
        symbols.back() = symbol_for(spellings_[symbols.back()] + std::string(word_end), 1);
      }
      words_.push_back({std::move(symbols), word.count});
      const TokenIds& stored = words_.back().symbols;
      for (std::size_t at = 1; at < stored.size(); ++at) {
        count_pair(stored[at - 1], stored[at], words_.size() - 1, 1);
      }
    }
  }

  std::vector<Merge> learn(std::size_t count) {
    const std::size_t first = spellings_.size();
    while (spellings_.size() - first < count) {
      queue_grown_pairs();
      if (queue_.empty()) break;
      const auto [queued_count, inverted_key] = queue_.top();
      queue_.pop();
      if (pairs_[~inverted_key].count == queued_count) {
        merge(~inverted_key);
      } else {
        grown_.push_back(~inverted_key);
      }
    }
    return std::move(merges_);
  }

 private:
  static constexpr int kMaxSymbolCharacters = 16;

  using PairKey = std::uint64_t;  // the left symbol in the upper half

  struct Word {
    TokenIds symbols;
    std::int64_t count;
  };
  struct Pair {
    std::int64_t count = 0;
    std::vector<std::uint32_t> words;  // that hold it, or once did
  };

  TokenId symbol_for(const std::string& spelling, int characters) {
    const auto [place, is_new] = ids_.try_emplace(spelling, static_cast<TokenId>(ids_.size()));
    if (is_new) {
      spellings_.push_back(spelling);
      lengths_.push_back(characters);
    }
    return place->second;
  }

  void count_pair(TokenId left, TokenId right, std::size_t word, int sign) {
    if (left == kNoToken || right == kNoToken) return;
    if (lengths_[left] + lengths_[right] > kMaxSymbolCharacters) return;
    const PairKey key = static_cast<PairKey>(left) << 32 | static_cast<PairKey>(right);
    Pair& pair = pairs_[key];
    pair.count += sign * words_[word].count;
    if (sign < 0) return;
    grown_.push_back(key);
    if (pair.words.empty() || pair.words.back() != word) {
      pair.words.push_back(static_cast<std::uint32_t>(word));
    }
  }

  // A count that has shrunk is corrected when it reaches the top of the queue.
  void queue_grown_pairs() {
    std::ranges::sort(grown_);
    grown_.erase(std::unique(grown_.begin(), grown_.end()), grown_.end());
    for (const PairKey key : grown_) {
      if (pairs_[key].count >= 2) queue_.emplace(pairs_[key].count, ~key);
    }
    grown_.clear();
  }

  void merge(PairKey key) {
    const auto left = static_cast<TokenId>(key >> 32);
    const auto right = static_cast<TokenId>(key & 0xFFFFFFFF);
    merges_.push_back({spellings_[left], spellings_[right]});
    const TokenId merged =
        symbol_for(spellings_[left] + spellings_[right], lengths_[left] + lengths_[right]);
    for (const std::uint32_t word : std::exchange(pairs_[key].words, {})) {
      TokenIds& symbols = words_[word].symbols;
      std::size_t kept = 0;
      for (std::size_t at = 0; at < symbols.size(); ++at) {
        if (symbols[at] != left || at + 1 == symbols.size() || symbols[at + 1] != right) {
          symbols[kept++] = symbols[at];
          continue;
        }
        const TokenId before = kept > 0 ? symbols[kept - 1] : kNoToken;
        const TokenId after = ++at + 1 < symbols.size() ? symbols[at + 1] : kNoToken;
        count_pair(before, left, word, -1);
        count_pair(left, right, word, -1);
        count_pair(right, after, word, -1);
        count_pair(before, merged, word, 1);
        count_pair(merged, after, word, 1);
        symbols[kept++] = merged;
      }
      symbols.resize(kept);
    }
  }

  StringMap<TokenId> ids_;
  Tokens spellings_;
  std::vector<int> lengths_;
  std::vector<Word> words_;
  std::vector<Merge> merges_;
  std::unordered_map<PairKey, Pair> pairs_;
  std::vector<PairKey> grown_;  // to be queued at their present count
  // Keys are inverted so that, among equal counts, the oldest symbols merge first.
  std::priority_queue<std::pair<std::int64_t, PairKey>> queue_;
};

}  // namespace

std::vector<Merge> learn_merges(std::span<const TokenCount> words, const Tokens& alphabet,
                                std::size_t count, std::string_view word_end) {
  return MergeLearner(words, alphabet, word_end).learn(count);
}

}  // namespace onmt

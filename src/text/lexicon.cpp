// Word translation probabilities, by IBM Model 1 (Brown et al. 1993).
#include "onmt/text/lexicon.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace onmt {
namespace {

constexpr int kIterations = 5;
// Relative to a row's likeliest word. Dropping the rest bounds the table's memory.
constexpr float kSmallestShare = 1e-4F;

// Expectation maximisation, one source word at a time. That word's row is spread over an array as
// long as the vocabulary, so the inner loops need no search and no hashing.
class ModelOne {
 public:
  ModelOne(std::span<const Sided<TokenIds>> pairs, Sided<int> words)
      : pairs_(pairs),
        pairs_of_word_(words.source),
        rows_(words.source),
        probabilities_(words.target),
        counts_(words.target) {
    for (std::size_t pair = 0; pair < pairs.size(); ++pair) {
      const auto& [source, target] = pairs[pair];
      for (const TokenId word : source) pairs_of_word_[word].push_back(static_cast<int>(pair));
      first_token_.push_back(totals_.size());
      totals_.insert(totals_.end(), target.size(), static_cast<float>(source.size()));
    }
  }

  std::vector<std::vector<LexiconEntry>> run() {
    for (int iteration = 0; iteration < kIterations; ++iteration) {
      std::vector<float> next_totals(totals_.size());
      for (std::size_t word = 0; word < rows_.size(); ++word) {
        reestimate(word, iteration == 0);
        spread(rows_[word], true);
        for_each_target(
            word, [&](std::size_t token, TokenId id) { next_totals[token] += probabilities_[id]; });
        spread(rows_[word], false);
      }
      totals_ = std::move(next_totals);
    }
    for (std::vector<LexiconEntry>& row : rows_) {
      std::ranges::stable_sort(row, std::greater{}, &LexiconEntry::probability);
    }
    return std::move(rows_);
  }

 private:
  // Visits each target token of each pair that has the word, as often as it has it.
  template <typename Visit>
  void for_each_target(std::size_t word, const Visit& visit) const {
    for (const int pair : pairs_of_word_[word]) {
      std::size_t token = first_token_[pair];
      for (const TokenId id : pairs_[pair].target) visit(token++, id);
    }
  }

  void spread(const std::vector<LexiconEntry>& row, bool on) {
    for (const auto& [id, probability] : row) probabilities_[id] = on ? probability : 0;
  }

  // The first iteration takes all probabilities to be equal.
  void reestimate(std::size_t word, bool first) {
    std::vector<LexiconEntry>& row = rows_[word];
    std::vector<TokenId> counted;
    spread(row, true);
    for_each_target(word, [&](std::size_t token, TokenId id) {
      const float probability = first ? 1 : probabilities_[id];
      if (probability == 0) return;
      if (counts_[id] == 0) counted.push_back(id);
      counts_[id] += probability / totals_[token];
    });
    spread(row, false);
    double sum = 0;
    double largest = 0;
    for (const TokenId id : counted) {
      sum += counts_[id];
      largest = std::max(largest, counts_[id]);
    }
    row.clear();
    for (const TokenId id : counted) {
      const double count = std::exchange(counts_[id], 0);
      if (count >= kSmallestShare * largest) row.push_back({id, static_cast<float>(count / sum)});
    }
  }

  std::span<const Sided<TokenIds>> pairs_;
  std::vector<std::vector<int>> pairs_of_word_;
  std::vector<std::size_t> first_token_;  // of each pair's target, in `totals_`
  std::vector<float> totals_;  // for each target token, its probabilities summed over its source
  std::vector<std::vector<LexiconEntry>> rows_;
  std::vector<float> probabilities_;  // these two are zero between words
  std::vector<double> counts_;
};

}  // namespace

std::vector<std::vector<LexiconEntry>> learn_lexicon(std::span<const Sided<TokenIds>> pairs,
                                                     Sided<int> words) {
  return ModelOne(pairs, words).run();
}

}  // namespace onmt

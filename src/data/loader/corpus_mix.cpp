// Mixes and shuffles the corpora into epochs.
#include "data/loader/corpus_mix.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <string>

#include "data/loader/permutation.h"
#include "onmt/data/mix.h"
#include "onmt/text/resize.h"

namespace onmt {
namespace {

// value * numerator / denominator, rounded down, without overflow.
std::int64_t scale_exactly(std::int64_t value, std::int64_t numerator, std::int64_t denominator) {
  return static_cast<std::int64_t>(static_cast<__int128>(value) * numerator / denominator);
}

constexpr double kLargestMixWeight = 1e6;

// For each corpus, the first one that has the same languages.
std::vector<std::size_t> directions_of(std::span<const Corpus> corpora,
                                       const CorpusTransforms& top_level) {
  std::vector<Sided<std::string>> languages;
  std::vector<std::size_t> directions;
  for (const Corpus& corpus : corpora) {
    const Sided<std::string> own =
        languages.emplace_back(corpus.spec().resolve(top_level).language);
    const auto is_same = [&](const Sided<std::string>& other) {
      return is_same_code(own.source, other.source) && is_same_code(own.target, other.target);
    };
    directions.push_back(std::ranges::find_if(languages, is_same) - languages.begin());
  }
  return directions;
}

}  // namespace

int count_directions(std::span<const Corpus> corpora, const CorpusTransforms& top_level) {
  const std::vector<std::size_t> directions = directions_of(corpora, top_level);
  return static_cast<int>(std::set(directions.begin(), directions.end()).size());
}

std::vector<std::int64_t> mix_weights(std::span<const Corpus> corpora,
                                      const CorpusTransforms& top_level, double temperature) {
  std::vector<std::int64_t> weights;
  for (const Corpus& corpus : corpora) weights.push_back(corpus.spec().weight);
  if (temperature == 0) return weights;
  // With a single language pair, the temperature balances its corpora.
  std::vector<std::size_t> groups = directions_of(corpora, top_level);
  if (std::ranges::max(groups) == 0) std::iota(groups.begin(), groups.end(), 0);
  std::vector<double> group_pairs(corpora.size());
  for (std::size_t i = 0; i < corpora.size(); ++i) {
    group_pairs[groups[i]] += static_cast<double>(corpora[i].filled_pairs());
  }
  std::vector<double> logs;
  for (std::size_t i = 0; i < corpora.size(); ++i) {
    logs.push_back(std::log(static_cast<double>(weights[i] * corpora[i].filled_pairs())) +
                   (1 / temperature - 1) * std::log(group_pairs[groups[i]]));
  }
  const double largest = std::ranges::max(logs);
  for (std::size_t i = 0; i < corpora.size(); ++i) {
    weights[i] =
        std::max<std::int64_t>(std::llround(kLargestMixWeight * std::exp(logs[i] - largest)), 1);
  }
  return weights;
}

Words describe_mix(std::span<const Corpus> corpora, const CorpusTransforms& top_level,
                   const BatchOptions& batch) {
  Words lines;
  if (corpora.size() < 2) return lines;
  const CorpusMix mix(corpora, top_level, batch, 0);
  for (std::size_t i = 0; i < corpora.size(); ++i) {
    const auto [source, target] = corpora[i].spec().resolve(top_level).language;
    const std::string languages =
        target.empty() ? ""
                       : fmt::format(" ({}{}to {})", source, source.empty() ? "" : " ", target);
    const auto draws = static_cast<double>(mix.draws_per_epoch(i));
    lines.push_back(
        fmt::format("Corpus {}{}: {} pairs, {:.1f}% of the mix, each seen {:.2f} times in an epoch",
                    corpora[i].name(), languages, corpora[i].filled_pairs(),
                    100 * draws / static_cast<double>(mix.epoch_pairs()),
                    draws / static_cast<double>(corpora[i].filled_pairs())));
  }
  return lines;
}

CorpusMix::CorpusMix(std::span<const Corpus> corpora, const CorpusTransforms& top_level,
                     const BatchOptions& batch, std::uint64_t seed)
    : seed_(seed) {
  const std::vector<std::int64_t> weights = mix_weights(corpora, top_level, batch.mix_temperature);
  std::size_t slowest = 0;
  for (std::size_t i = 1; i < corpora.size(); ++i) {
    if (corpora[slowest].filled_pairs() * weights[i] < corpora[i].filled_pairs() * weights[slowest])
      slowest = i;
  }
  for (std::size_t i = 0; i < corpora.size(); ++i) {
    const std::int64_t pairs = corpora[i].filled_pairs();
    const std::int64_t weighted =
        scale_exactly(corpora[slowest].filled_pairs(), weights[i], weights[slowest]);
    shares_.push_back({pairs, batch.single_pass ? pairs : weighted});
    epoch_pairs_ += shares_.back().draws_per_epoch;
  }
}

std::vector<Draw> CorpusMix::draws(std::int64_t epoch, std::int64_t begin, std::int64_t end) const {
  std::vector<Draw> draws;
  for (int corpus = 0; corpus < std::ssize(shares_); ++corpus) {
    const auto [pairs, per_epoch] = shares_[corpus];
    std::int64_t drawn = epoch * per_epoch + scale_exactly(per_epoch, begin, epoch_pairs_);
    const std::int64_t stop = epoch * per_epoch + scale_exactly(per_epoch, end, epoch_pairs_);
    while (drawn < stop) {
      const std::int64_t pass = drawn / pairs;
      const Permutation order(pairs, Random(seed_, "corpus order " + std::to_string(corpus), pass));
      for (; drawn < std::min(stop, (pass + 1) * pairs); ++drawn) {
        draws.push_back({corpus, pass, order[drawn % pairs]});
      }
    }
  }
  std::ranges::sort(draws);  // files are read fastest from front to back
  return draws;
}

std::vector<std::int64_t> sample_numbers(std::int64_t size, std::int64_t count) {
  const Permutation order(size, Random(0, "corpus sample"));
  std::vector<std::int64_t> numbers(std::min(count, size));
  for (std::int64_t place = 0; place < std::ssize(numbers); ++place) numbers[place] = order[place];
  std::ranges::sort(numbers);
  return numbers;
}

std::vector<std::int64_t> sample_lines(const Corpus& corpus, std::int64_t count) {
  if (!corpus.is_filtered()) return sample_numbers(corpus.pairs(), count);
  std::vector<std::int64_t> lines = sample_numbers(corpus.filled_pairs(), count);
  for (std::int64_t& line : lines) line = corpus.filled_index(line);
  return lines;
}

}  // namespace onmt

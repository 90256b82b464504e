// Mixes and shuffles the corpora into epochs.
#include "data/loader/corpus_mix.h"

#include <algorithm>
#include <string>

#include "data/loader/permutation.h"

namespace onmt {
namespace {

// value * numerator / denominator, rounded down, without overflow.
std::int64_t scale_exactly(std::int64_t value, std::int64_t numerator, std::int64_t denominator) {
  return static_cast<std::int64_t>(static_cast<__int128>(value) * numerator / denominator);
}

}  // namespace

CorpusMix::CorpusMix(std::span<const Corpus> corpora, bool once_each, std::uint64_t seed)
    : seed_(seed) {
  const Corpus& slowest = *std::ranges::max_element(corpora, [](const Corpus& a, const Corpus& b) {
    return a.filled_pairs() * b.spec().weight < b.filled_pairs() * a.spec().weight;
  });
  for (const Corpus& corpus : corpora) {
    const std::int64_t weighted =
        scale_exactly(slowest.filled_pairs(), corpus.spec().weight, slowest.spec().weight);
    shares_.push_back({corpus.filled_pairs(), once_each ? corpus.filled_pairs() : weighted});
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

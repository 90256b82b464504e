// Confidence intervals and paired tests by resampling sentences (Koehn 2004), as sacreBLEU's.
#include "text/metrics/bootstrap.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

namespace onmt {
namespace {

// The integers of NumPy's default_rng(seed), so that a comparison can be repeated with sacreBLEU:
// PCG64 (O'Neill 2014), seeded through SeedSequence, and bounded by Lemire's method (2019).
class NumpyRandom {
 public:
  explicit NumpyRandom(std::uint32_t seed) {
    std::uint32_t key = 0x43B0D7E5;
    std::uint32_t key_step = 0x931E8875;
    const auto fold = [](std::uint32_t value) { return value ^ (value >> 16); };
    const auto hash = [&](std::uint32_t value) {
      value ^= key;
      key *= key_step;
      return fold(value * key);
    };
    std::array<std::uint32_t, 4> pool{seed};
    for (std::uint32_t& word : pool) word = hash(word);
    for (const std::uint32_t& from : pool) {
      for (std::uint32_t& to : pool) {
        if (&from != &to) to = fold(0xCA01F9DD * to - 0x4973F715 * hash(from));
      }
    }
    key = 0x8B51F9DD;
    key_step = 0x58F38DED;
    const auto draw_wide = [&] {
      Wide wide = 0;
      for (int word = 0; word < 4; ++word) wide |= Wide{hash(pool[word])} << (32 * (word ^ 2));
      return wide;
    };
    const Wide start = draw_wide();
    increment_ = draw_wide() << 1 | 1;
    state_ = (increment_ + start) * kMultiplier + increment_;
  }

  std::uint32_t below(std::uint32_t bound) {
    while (true) {
      const std::uint64_t product = std::uint64_t{bits()} * bound;
      if (static_cast<std::uint32_t>(product) >= -bound % bound) return product >> 32;
    }
  }

 private:
  using Wide = __uint128_t;
  static constexpr Wide kMultiplier = Wide{0x2360ED051FC65DA4} << 64 | 0x4385DF649FCCF645;

  // The low half of each output, then its high half.
  std::uint32_t bits() {
    has_half_ = !has_half_;
    if (!has_half_) return output_ >> 32;
    state_ = state_ * kMultiplier + increment_;
    output_ = std::rotr(static_cast<std::uint64_t>(state_ >> 64 ^ state_),
                        static_cast<int>(state_ >> 122));
    return static_cast<std::uint32_t>(output_);
  }

  Wide state_ = 0;
  Wide increment_ = 0;
  std::uint64_t output_ = 0;
  bool has_half_ = false;
};

}  // namespace

std::vector<double> resampled_scores(const Metric& metric,
                                     std::span<const Metric::Counts> sentences, int resamples,
                                     std::uint32_t seed) {
  NumpyRandom random(seed);
  std::vector<double> scores(resamples);
  for (double& score : scores) {
    Metric::Counts sums(sentences.front().size());
    for (std::size_t drawn = 0; drawn < sentences.size(); ++drawn) {
      std::ranges::transform(sums, sentences[random.below(sentences.size())], sums.begin(),
                             std::plus());
    }
    score = metric.score_of(sums);
  }
  return scores;
}

double mean_of(std::span<const double> scores) {
  return std::accumulate(scores.begin(), scores.end(), 0.0) / static_cast<double>(scores.size());
}

double half_interval(std::vector<double> scores) {
  std::ranges::sort(scores);
  const std::size_t tail = scores.size() / 40;
  return (scores[scores.size() - 1 - tail] - scores[tail]) / 2;
}

double paired_p_value(std::span<const double> baseline, std::span<const double> system,
                      double difference) {
  std::vector<double> gaps(baseline.size());
  std::ranges::transform(baseline, system, gaps.begin(),
                         [](double one, double other) { return std::abs(one - other); });
  const double mean = mean_of(gaps);
  const auto beyond =
      std::ranges::count_if(gaps, [&](double gap) { return gap - mean > std::abs(difference); });
  return static_cast<double>(beyond + 1) / static_cast<double>(gaps.size() + 1);
}

}  // namespace onmt

// BLEU and chrF, equal to sacreBLEU's.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace onmt {

enum class BleuTokenizer { k13a, kNone, kIntl, kChar, kZh };

inline constexpr std::array<const char*, 5> kBleuTokenizerNames{"13a", "none", "intl", "char",
                                                                "zh"};

// The tokeniser that finds the units of these references: zh for Chinese, char for Japanese, Thai
// and the other scripts without spaces, and 13a for the rest, or where words were split beforehand.
BleuTokenizer fitting_bleu_tokenizer(std::span<const std::string> references);
// Why `given` cannot measure translations of these references, ending in the name of the tokeniser
// that can; empty if it fits.
std::string bleu_tokenizer_warning(BleuTokenizer given, std::span<const std::string> references);

// Corpus BLEU (Papineni et al. 2002) as sacreBLEU 2 computes it by default.
class Bleu {
 public:
  static constexpr int kOrder = 4;

  explicit Bleu(BleuTokenizer tokenizer = BleuTokenizer::k13a, bool lowercase = false)
      : tokenizer_(tokenizer), lowercase_(lowercase) {}

  void add(std::string_view hypothesis, std::span<const std::string_view> references);
  void add(std::string_view hypothesis, std::string_view reference) {
    add(hypothesis, {&reference, 1});
  }

  // From 0 to 100.
  double score() const;
  std::string signature() const;
  // "61.2/35.0/22.1/14.3 (BP = 1.000 ratio = 1.012 hyp_len = 12251 ref_len = 12106)"
  std::string details() const;

 private:
  std::array<double, kOrder> precisions() const;
  double brevity_penalty() const;

  BleuTokenizer tokenizer_;
  bool lowercase_;
  std::size_t references_ = 1;
  std::int64_t hypothesis_length_ = 0;
  std::int64_t reference_length_ = 0;
  std::array<std::int64_t, kOrder> matches_{};
  std::array<std::int64_t, kOrder> totals_{};
};

// Corpus chrF2 (Popović 2015) as sacreBLEU 2 computes it by default.
class Chrf {
 public:
  static constexpr int kOrder = 6;

  explicit Chrf(bool lowercase = false) : lowercase_(lowercase) {}

  void add(std::string_view hypothesis, std::span<const std::string_view> references);
  void add(std::string_view hypothesis, std::string_view reference) {
    add(hypothesis, {&reference, 1});
  }

  // From 0 to 100.
  double score() const { return f_score(counts_); }
  std::string signature() const;

 private:
  struct OrderCounts {
    std::int64_t hypothesis = 0;
    std::int64_t reference = 0;
    std::int64_t matches = 0;
  };
  using Counts = std::array<OrderCounts, kOrder>;

  static double f_score(const Counts& counts);

  bool lowercase_;
  std::size_t references_ = 1;
  Counts counts_{};
};

}  // namespace onmt

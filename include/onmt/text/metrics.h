// BLEU, chrF and TER, equal to sacreBLEU's.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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

// A score that is computed from counts, which add up over sentences. Resampling sentences therefore
// needs their counts alone.
class Metric {
 public:
  using Counts = std::vector<double>;

  virtual ~Metric() = default;

  // Adds a sentence to the corpus, and returns its counts. It needs at least one reference.
  Counts add(std::string_view hypothesis, std::span<const std::string_view> references);
  void add(std::string_view hypothesis, std::string_view reference) {
    add(hypothesis, {&reference, 1});
  }

  // Of the sentences added so far, in percent.
  double score() const { return score_of(totals_); }
  // Of any sum of counts.
  virtual double score_of(std::span<const double> counts) const = 0;
  // Of one sentence's counts.
  virtual double sentence_score_of(std::span<const double> counts) const {
    return score_of(counts);
  }

  // As sacreBLEU prints them: "chrF2++", and "nrefs:1|case:mixed|...". `test` is put among the
  // settings, as in "bs:1000|seed:12345".
  virtual std::string name() const = 0;
  std::string signature(std::string_view test = {}) const;
  // What else there is to say of the corpus, if anything.
  virtual std::string details() const { return {}; }

 protected:
  explicit Metric(std::size_t counts) : totals_(counts) {}
  const Counts& totals() const { return totals_; }

 private:
  virtual Counts count(std::string_view hypothesis,
                       std::span<const std::string_view> references) const = 0;
  virtual std::string settings() const = 0;

  std::size_t references_ = 1;
  Counts totals_;
};

// BLEU (Papineni et al. 2002) as sacreBLEU 2 computes it by default.
class Bleu : public Metric {
 public:
  static constexpr int kOrder = 4;

  explicit Bleu(BleuTokenizer tokenizer = BleuTokenizer::k13a, bool lowercase = false);

  double score_of(std::span<const double> counts) const override;
  // Leaves out the orders that the hypothesis is too short for.
  double sentence_score_of(std::span<const double> counts) const override;
  std::string name() const override { return "BLEU"; }
  // "61.2/35.0/22.1/14.3 (BP = 1.000 ratio = 1.012 hyp_len = 12251 ref_len = 12106)"
  std::string details() const override;

 private:
  Counts count(std::string_view hypothesis,
               std::span<const std::string_view> references) const override;
  std::string settings() const override;

  BleuTokenizer tokenizer_;
  bool lowercase_;
};

// chrF2 (Popović 2015) as sacreBLEU 2 computes it by default. With a `word_order` of 2 it is chrF++
// (Popović 2017).
class Chrf : public Metric {
 public:
  static constexpr int kOrder = 6;

  explicit Chrf(bool lowercase = false, int word_order = 0);

  double score_of(std::span<const double> counts) const override;
  std::string name() const override { return "chrF2" + std::string(word_order_, '+'); }

 private:
  Counts count(std::string_view hypothesis,
               std::span<const std::string_view> references) const override;
  std::string settings() const override;

  bool lowercase_;
  int word_order_;
};

// What TER takes for words: the runs between spaces; those after splitting off punctuation
// (sacreBLEU's --ter-normalized); or those and each Chinese character (--ter-asian-support too).
enum class TerTokenizer { kSpaces, kNormalized, kAsian };

// Translation edit rate (Snover et al. 2006) as sacreBLEU 2 computes it. Lower is better, and it
// may exceed 100.
class Ter : public Metric {
 public:
  explicit Ter(TerTokenizer tokenizer = TerTokenizer::kSpaces, bool lowercase = true);

  double score_of(std::span<const double> counts) const override;
  std::string name() const override { return "TER"; }

 private:
  Counts count(std::string_view hypothesis,
               std::span<const std::string_view> references) const override;
  std::string settings() const override;

  TerTokenizer tokenizer_;
  bool lowercase_;
};

}  // namespace onmt

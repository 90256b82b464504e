// BLEU, chrF and TER, equal to sacreBLEU's.
#include "onmt/text/metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <unordered_map>
#include <vector>

#include "onmt/text/unicode.h"
#include "text/metrics/bleu_tokenizer.h"
#include "text/metrics/edit_count.h"
#include "text/string_map.h"

namespace onmt {
namespace {

// The release of sacreBLEU whose scores these equal, for the signatures.
constexpr const char* kSacreBleuVersion = "2.6.0";

// A sentence is a string of symbols: its characters, or a number for each of its words.
using NgramCounts = std::unordered_map<std::u32string_view, std::int64_t>;

// Gives equal words of a hypothesis and its references equal numbers.
class WordNumbers {
 public:
  std::u32string of(const std::vector<std::string_view>& words) {
    std::u32string symbols;
    for (const std::string_view word : words) {
      symbols += numbers_.try_emplace(std::string(word), numbers_.size()).first->second;
    }
    return symbols;
  }

 private:
  StringMap<char32_t> numbers_;
};

NgramCounts count_ngrams(std::u32string_view symbols, std::size_t length) {
  NgramCounts counts;
  for (std::size_t at = 0; at + length <= symbols.size(); ++at) {
    ++counts[symbols.substr(at, length)];
  }
  return counts;
}

double ngrams_in(std::u32string_view symbols, int length) {
  return std::max(0.0, static_cast<double>(symbols.size()) - length + 1);
}

// Each n-gram of the hypothesis counts at most as often as one of the references holds it.
double count_matches(std::u32string_view hypothesis, std::span<const std::u32string> references,
                     int length) {
  NgramCounts allowed;
  for (const std::u32string& reference : references) {
    for (const auto& [ngram, count] : count_ngrams(reference, length)) {
      allowed[ngram] = std::max(allowed[ngram], count);
    }
  }
  std::int64_t matches = 0;
  for (const auto& [ngram, count] : count_ngrams(hypothesis, length)) {
    matches += std::min(count, allowed[ngram]);
  }
  return static_cast<double>(matches);
}

std::string in_case(std::string_view line, bool lowercase) {
  return lowercase ? to_lower(line) : std::string(line);
}

const char* case_setting(bool lowercase) {
  return lowercase ? "lc" : "mixed";
}

// BLEU's counts: two lengths, then the matches of each order, then its n-grams in the hypothesis.
enum BleuCount {
  kHypothesisLength,
  kReferenceLength,
  kMatches,
  kTotals = kMatches + Bleu::kOrder,
  kBleuCounts = kTotals + Bleu::kOrder,
};

// In percent. The k-th order with no match counts as 1/2^k of one (Chen and Cherry 2014, method 3).
std::array<double, Bleu::kOrder> bleu_precisions(std::span<const double> counts) {
  std::array<double, Bleu::kOrder> precisions{};
  double smoothing = 1;
  for (int order = 0; order < Bleu::kOrder; ++order) {
    const double matches = counts[kMatches + order];
    const double total = counts[kTotals + order];
    if (counts[kMatches] == 0 || total == 0) break;
    if (matches == 0) smoothing *= 2;
    precisions[order] = matches == 0 ? 100 / (smoothing * total) : 100 * matches / total;
  }
  return precisions;
}

double brevity_penalty(std::span<const double> counts) {
  const double length = counts[kHypothesisLength];
  if (length >= counts[kReferenceLength]) return 1;
  return length == 0 ? 0 : std::exp(1 - counts[kReferenceLength] / length);
}

double bleu_of_orders(std::span<const double> counts, int orders) {
  const std::array<double, Bleu::kOrder> precisions = bleu_precisions(counts);
  double product = 1;
  for (int order = 0; order < orders; ++order) product *= precisions[order];
  return brevity_penalty(counts) * std::pow(product, 1.0 / orders);
}

// chrF's counts, for each order: n-grams in the hypothesis, in the reference, and in both.
constexpr std::size_t kCountsPerOrder = 3;

void append_chrf_counts(std::u32string_view hypothesis, const std::u32string& reference, int orders,
                        Metric::Counts& counts) {
  for (int length = 1; length <= orders; ++length) {
    // An order that the reference is too short for does not count against the hypothesis.
    const double wanted = ngrams_in(reference, length);
    counts.insert(counts.end(), {wanted == 0 ? 0 : ngrams_in(hypothesis, length), wanted,
                                 count_matches(hypothesis, {&reference, 1}, length)});
  }
}

// chrF++ splits one ASCII punctuation mark off each word: the last, or else the first.
std::vector<std::string_view> chrf_words(std::string_view line) {
  const auto is_ascii_punctuation = [](char byte) {
    return std::string_view(R"(!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)").find(byte) != std::string::npos;
  };
  std::vector<std::string_view> words;
  for (const std::string_view word : split_words(line)) {
    std::size_t cut = is_ascii_punctuation(word.front()) ? 1 : 0;
    if (is_ascii_punctuation(word.back())) cut = word.size() - 1;
    if (cut > 0) words.push_back(word.substr(0, cut));
    words.push_back(word.substr(cut));
  }
  return words;
}

}  // namespace

Metric::Counts Metric::add(std::string_view hypothesis,
                           std::span<const std::string_view> references) {
  Counts counts = count(hypothesis, references);
  std::ranges::transform(totals_, counts, totals_.begin(), std::plus());
  references_ = references.size();
  return counts;
}

std::string Metric::signature(std::string_view test) const {
  return fmt::format("nrefs:{}|{}{}{}|version:{}", references_, test, test.empty() ? "" : "|",
                     settings(), kSacreBleuVersion);
}

Bleu::Bleu(BleuTokenizer tokenizer, bool lowercase)
    : Metric(kBleuCounts), tokenizer_(tokenizer), lowercase_(lowercase) {}

Metric::Counts Bleu::count(std::string_view hypothesis,
                           std::span<const std::string_view> references) const {
  WordNumbers numbers;
  const auto number_words = [&](std::string_view line) {
    return numbers.of(
        split_words(separate_for_bleu(trim_end(in_case(line, lowercase_)), tokenizer_)));
  };
  const std::u32string words = number_words(hypothesis);
  std::vector<std::u32string> reference_words(references.size());
  std::ranges::transform(references, reference_words.begin(), number_words);
  const auto distance_then_length = [&](const std::u32string& reference) {
    return std::pair(std::abs(std::ssize(reference) - std::ssize(words)), reference.size());
  };
  Counts counts(kBleuCounts);
  counts[kHypothesisLength] = ngrams_in(words, 1);
  counts[kReferenceLength] =
      ngrams_in(std::ranges::min(reference_words, {}, distance_then_length), 1);
  for (int order = 0; order < kOrder; ++order) {
    counts[kMatches + order] = count_matches(words, reference_words, order + 1);
    counts[kTotals + order] = ngrams_in(words, order + 1);
  }
  return counts;
}

double Bleu::score_of(std::span<const double> counts) const {
  return bleu_of_orders(counts, kOrder);
}

double Bleu::sentence_score_of(std::span<const double> counts) const {
  return bleu_of_orders(counts, std::clamp(static_cast<int>(counts[kHypothesisLength]), 1, kOrder));
}

std::string Bleu::settings() const {
  return fmt::format("case:{}|eff:no|tok:{}|smooth:exp", case_setting(lowercase_),
                     kBleuTokenizerNames[static_cast<int>(tokenizer_)]);
}

std::string Bleu::details() const {
  const double length = totals()[kHypothesisLength];
  const double wanted = totals()[kReferenceLength];
  return fmt::format("{:.1f} (BP = {:.3f} ratio = {:.3f} hyp_len = {:.0f} ref_len = {:.0f})",
                     fmt::join(bleu_precisions(totals()), "/"), brevity_penalty(totals()),
                     wanted == 0 ? 0 : length / wanted, length, wanted);
}

Chrf::Chrf(bool lowercase, int word_order)
    : Metric(kCountsPerOrder * (kOrder + word_order)),
      lowercase_(lowercase),
      word_order_(word_order) {}

// The counts against the reference that gives the best score.
Metric::Counts Chrf::count(std::string_view hypothesis,
                           std::span<const std::string_view> references) const {
  WordNumbers numbers;
  const auto characters_and_words = [&](std::string_view line) {
    const std::string text = in_case(line, lowercase_);
    std::u32string characters = to_characters(text);
    std::erase_if(characters, is_space);
    return std::pair(characters, word_order_ > 0 ? numbers.of(chrf_words(text)) : U"");
  };
  const auto [characters, words] = characters_and_words(hypothesis);
  Counts best;
  for (const std::string_view line : references) {
    const auto [reference_characters, reference_words] = characters_and_words(line);
    Counts counts;
    append_chrf_counts(characters, reference_characters, kOrder, counts);
    append_chrf_counts(words, reference_words, word_order_, counts);
    if (best.empty() || score_of(counts) > score_of(best)) best = std::move(counts);
  }
  return best;
}

double Chrf::score_of(std::span<const double> counts) const {
  constexpr double kBetaSquared = 4;
  double precision = 0;
  double recall = 0;
  int orders = 0;
  for (std::size_t at = 0; at < counts.size(); at += kCountsPerOrder) {
    if (counts[at] == 0 || counts[at + 1] == 0) continue;
    precision += counts[at + 2] / counts[at];
    recall += counts[at + 2] / counts[at + 1];
    ++orders;
  }
  if (precision == 0) return 0;
  precision /= orders;
  recall /= orders;
  return 100 * ((1 + kBetaSquared) * precision * recall / (kBetaSquared * precision + recall));
}

std::string Chrf::settings() const {
  return fmt::format("case:{}|eff:yes|nc:{}|nw:{}|space:no", case_setting(lowercase_), kOrder,
                     word_order_);
}

Ter::Ter(TerTokenizer tokenizer, bool lowercase)
    : Metric(2), tokenizer_(tokenizer), lowercase_(lowercase) {}

// The fewest edits that give any reference, and the references' mean length.
Metric::Counts Ter::count(std::string_view hypothesis,
                          std::span<const std::string_view> references) const {
  const auto separate = [&](std::string_view line) {
    return separate_for_ter(in_case(trim_end(line), lowercase_), tokenizer_);
  };
  WordNumbers numbers;
  const std::u32string words = numbers.of(split_words(separate(hypothesis)));
  double edits = HUGE_VAL;
  double length = 0;
  for (const std::string_view line : references) {
    // sacreBLEU tokenises references twice, which splits a few more marks off.
    const std::u32string reference = numbers.of(split_words(separate(separate(line))));
    edits = std::min<double>(edits, count_edits(words, reference));
    length += ngrams_in(reference, 1);
  }
  return {edits, length / static_cast<double>(references.size())};
}

double Ter::score_of(std::span<const double> counts) const {
  if (counts[1] > 0) return 100 * (counts[0] / counts[1]);
  return counts[0] > 0 ? 100 : 0;
}

std::string Ter::settings() const {
  return fmt::format("case:{}|tok:tercom|norm:{}|punct:yes|asian:{}", case_setting(lowercase_),
                     tokenizer_ == TerTokenizer::kSpaces ? "no" : "yes",
                     tokenizer_ == TerTokenizer::kAsian ? "yes" : "no");
}

}  // namespace onmt

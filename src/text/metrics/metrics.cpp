// BLEU and chrF, equal to sacreBLEU's.
#include "onmt/text/metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <vector>

#include "text/metrics/bleu_tokenizer.h"
#include "text/string_map.h"
#include "text/unicode.h"

namespace onmt {
namespace {

// The release of sacreBLEU whose scores these equal, for the signatures.
constexpr const char* kSacreBleuVersion = "2.6.0";

// A sentence is a string of symbols: its characters, or a number for each of its words.
using NgramCounts = std::unordered_map<std::u32string_view, std::int64_t>;

NgramCounts count_ngrams(std::u32string_view symbols, std::size_t length) {
  NgramCounts counts;
  for (std::size_t at = 0; at + length <= symbols.size(); ++at) {
    ++counts[symbols.substr(at, length)];
  }
  return counts;
}

std::int64_t ngrams_in(std::u32string_view symbols, int length) {
  return std::max<std::int64_t>(0, std::ssize(symbols) - length + 1);
}

// Each n-gram of the hypothesis counts at most as often as one of the references holds it.
std::int64_t count_matches(std::u32string_view hypothesis,
                           std::span<const std::u32string> references, int length) {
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
  return matches;
}

double ratio_of(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

void Bleu::add(std::string_view hypothesis, std::span<const std::string_view> references) {
  StringMap<char32_t> numbers;
  const auto number_words = [&](std::string_view line) {
    const std::string spaced =
        separate_for_bleu(trim_end(lowercase_ ? to_lower(line) : std::string(line)), tokenizer_);
    std::u32string words;
    for (const std::string_view word : split_words(spaced)) {
      words += numbers.try_emplace(std::string(word), numbers.size()).first->second;
    }
    return words;
  };
  const std::u32string words = number_words(hypothesis);
  std::vector<std::u32string> reference_words(references.size());
  std::ranges::transform(references, reference_words.begin(), number_words);
  const auto distance_then_length = [&](const std::u32string& reference) {
    return std::pair(std::abs(std::ssize(reference) - std::ssize(words)), reference.size());
  };
  references_ = references.size();
  hypothesis_length_ += std::ssize(words);
  reference_length_ += std::ssize(std::ranges::min(reference_words, {}, distance_then_length));
  for (int order = 0; order < kOrder; ++order) {
    matches_[order] += count_matches(words, reference_words, order + 1);
    totals_[order] += ngrams_in(words, order + 1);
  }
}

// In percent. The k-th order with no match counts as 1/2^k of one (Chen and Cherry 2014, method 3).
std::array<double, Bleu::kOrder> Bleu::precisions() const {
  std::array<double, kOrder> precisions{};
  std::int64_t smoothing = 1;
  for (int order = 0; matches_[0] > 0 && order < kOrder && totals_[order] > 0; ++order) {
    if (matches_[order] == 0) smoothing *= 2;
    precisions[order] = matches_[order] == 0 ? ratio_of(100, smoothing * totals_[order])
                                             : ratio_of(100 * matches_[order], totals_[order]);
  }
  return precisions;
}

double Bleu::brevity_penalty() const {
  if (hypothesis_length_ >= reference_length_) return 1;
  return hypothesis_length_ == 0 ? 0
                                 : std::exp(1 - ratio_of(reference_length_, hypothesis_length_));
}

double Bleu::score() const {
  double product = 1;
  for (const double precision : precisions()) product *= precision;
  return brevity_penalty() * std::pow(product, 1.0 / kOrder);
}

std::string Bleu::signature() const {
  return fmt::format("nrefs:{}|case:{}|eff:no|tok:{}|smooth:exp|version:{}", references_,
                     lowercase_ ? "lc" : "mixed", kBleuTokenizerNames[static_cast<int>(tokenizer_)],
                     kSacreBleuVersion);
}

std::string Bleu::details() const {
  const std::array<double, kOrder> percent = precisions();
  return fmt::format(
      "{:.1f}/{:.1f}/{:.1f}/{:.1f} (BP = {:.3f} ratio = {:.3f} hyp_len = {} ref_len = {})",
      percent[0], percent[1], percent[2], percent[3], brevity_penalty(),
      reference_length_ == 0 ? 0 : ratio_of(hypothesis_length_, reference_length_),
      hypothesis_length_, reference_length_);
}

void Chrf::add(std::string_view hypothesis, std::span<const std::string_view> references) {
  const auto without_spaces = [&](std::string_view line) {
    std::u32string characters = lowercase_ ? to_characters(to_lower(line)) : to_characters(line);
    std::erase_if(characters, is_space);
    return characters;
  };
  const std::u32string characters = without_spaces(hypothesis);
  std::vector<Counts> candidates;
  for (const std::string_view line : references) {
    const std::u32string reference = without_spaces(line);
    Counts& counts = candidates.emplace_back();
    // An order that the reference is too short for does not count against the hypothesis.
    for (int order = 0; order < kOrder && order < std::ssize(reference); ++order) {
      counts[order] = {ngrams_in(characters, order + 1), ngrams_in(reference, order + 1),
                       count_matches(characters, {&reference, 1}, order + 1)};
    }
  }
  references_ = references.size();
  const Counts& best = *std::ranges::max_element(candidates, {}, f_score);
  for (int order = 0; order < kOrder; ++order) {
    counts_[order].hypothesis += best[order].hypothesis;
    counts_[order].reference += best[order].reference;
    counts_[order].matches += best[order].matches;
  }
}

double Chrf::f_score(const Counts& counts) {
  constexpr double kBetaSquared = 4;
  double precision = 0;
  double recall = 0;
  int orders = 0;
  for (const OrderCounts& order : counts) {
    if (order.hypothesis == 0 || order.reference == 0) continue;
    precision += ratio_of(order.matches, order.hypothesis);
    recall += ratio_of(order.matches, order.reference);
    ++orders;
  }
  if (precision == 0) return 0;
  precision /= orders;
  recall /= orders;
  return 100 * ((1 + kBetaSquared) * precision * recall / (kBetaSquared * precision + recall));
}

std::string Chrf::signature() const {
  return fmt::format("nrefs:{}|case:{}|eff:yes|nc:{}|nw:0|space:no|version:{}", references_,
                     lowercase_ ? "lc" : "mixed", kOrder, kSacreBleuVersion);
}

}  // namespace onmt

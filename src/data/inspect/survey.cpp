// Looks for damage, repeats and unknown tokens in the corpora.
#include "onmt/data/survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "data/loader/corpus_encoder.h"
#include "data/loader/corpus_mix.h"
#include "data/loader/window_source.h"
#include "onmt/base/random.h"
#include "onmt/text/scripts.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::int64_t kPairsToTokenise = 100'000;
// Of a bigger corpus only the pairs in a share of the hash values are compared, 16 bytes each.
constexpr std::int64_t kPairsToCompare = 16'000'000;

constexpr std::array kDamageNames = {"NUL",
                                     "lone CR",
                                     "Unicode line separator (U+2028, U+2029, U+0085)",
                                     "control character",
                                     "byte-order mark (U+FEFF)",
                                     "replacement character (U+FFFD)",
                                     "not in Unicode's composed form (NFC)"};

// An index into kDamageNames, or -1.
int damage_kind(char32_t character) {
  if (character == 0) return 0;
  if (character == '\r') return 1;
  if (character == 0x2028 || character == 0x2029 || character == 0x85) return 2;
  if ((character < ' ' && character != '\t') || (character >= 0x7F && character < 0xA0)) return 3;
  if (character == 0xFEFF) return 4;
  return character == kReplacementCharacter ? 5 : -1;
}

// One bit for each kind of damage in the line.
unsigned damage_in(std::string_view text) {
  unsigned kinds = is_nfc(text) ? 0 : 1U << (kDamageNames.size() - 1);
  while (!text.empty()) {
    if (text.front() >= ' ' && text.front() < 0x7F) {
      text.remove_prefix(1);
    } else if (const int kind = damage_kind(pop_character(text)); kind >= 0) {
      kinds |= 1U << kind;
    }
  }
  return kinds;
}

void count_finding(Finding& finding, const Corpus& corpus, std::int64_t line, Side side) {
  if (finding.count++ == 0) finding.first = corpus.locate(line, side);
}

void keep_found(std::span<const Finding> findings, std::vector<Finding>& found) {
  std::ranges::copy_if(findings, std::back_inserter(found), &Finding::count);
}

// Of the source, the target and both, without the white space around them.
using PairHashes = std::array<std::uint64_t, 3>;

PairHashes hashes_of(const RawPair& pair) {
  return {line_hash(pair, Side::kSource), line_hash(pair, Side::kTarget), pair_hash(pair)};
}

// Finds validation lines in the training text.
class OverlapFinder {
 public:
  void add_validation(const PairHashes& hashes) {
    for (const std::uint64_t hash : hashes) places_.try_emplace(hash);
  }

  void add_training(const PairHashes& hashes, const Corpus& corpus, std::int64_t line) {
    for (std::size_t kind = 0; kind < hashes.size(); ++kind) {
      const auto place = places_.find(hashes[kind]);
      if (place == places_.end() || !place->second.empty()) continue;
      place->second = corpus.locate(line, side_of(kind));
    }
  }

  void report(const Corpus& validation, std::vector<Finding>& found) const {
    std::array<Finding, 3> findings = {{{"source occurs in training"},
                                        {"target occurs in training"},
                                        {"pair occurs in training"}}};
    RawPair pair;
    for (std::int64_t line = 0; line < validation.pairs(); ++line) {
      validation.read(line, pair);
      const PairHashes hashes = hashes_of(pair);
      for (std::size_t kind = 0; kind < hashes.size(); ++kind) {
        const auto place = places_.find(hashes[kind]);
        if (place == places_.end() || place->second.empty() || findings[kind].count++ > 0) continue;
        findings[kind].first = validation.locate(line, side_of(kind)) + " = " + place->second;
      }
    }
    keep_found(findings, found);
  }

 private:
  static Side side_of(std::size_t kind) { return kind == 1 ? Side::kTarget : Side::kSource; }

  std::unordered_map<std::uint64_t, std::string> places_;  // in training; empty until it is met
};

class DuplicateFinder {
 public:
  explicit DuplicateFinder(const Corpus& corpus)
      : corpus_(corpus), stride_(1 + (corpus.pairs() - 1) / kPairsToCompare) {
    lines_.reserve(corpus.pairs() / stride_ * 11 / 10);
  }

  void add(std::uint64_t hash, std::int64_t line) {
    if (hash % stride_ == 0) lines_.emplace_back(hash, line);
  }

  Finding result() {
    std::ranges::sort(lines_);
    Finding finding{"repeats an earlier pair"};
    if (stride_ > 1) finding.what += fmt::format(" (estimated from 1 in {})", stride_);
    std::int64_t first = corpus_.pairs();
    for (std::size_t i = 1; i < lines_.size(); ++i) {
      if (lines_[i].first != lines_[i - 1].first) continue;
      finding.count += stride_;
      first = std::min(first, lines_[i].second);
    }
    if (finding.count > 0) finding.first = corpus_.locate(first);
    return finding;
  }

 private:
  const Corpus& corpus_;
  std::int64_t stride_;
  std::vector<std::pair<std::uint64_t, std::int64_t>> lines_;
};

CorpusSurvey survey_text(const Corpus& corpus, OverlapFinder& overlap) {
  CorpusSurvey survey{corpus.name(), corpus.spec().is_validation(), corpus.pairs()};
  std::vector<Finding> damage;
  for (const char* name : kDamageNames) damage.push_back({name});
  Finding copies{"target equals source"};
  DuplicateFinder duplicates(corpus);
  RawPair pair;
  for (std::int64_t line = 0; line < corpus.pairs(); ++line) {
    if (corpus.verdict(line) != DropReason::kKept) continue;
    corpus.read(line, pair);
    for (const Side side : kSides) {
      const unsigned kinds = damage_in(pair[side]);
      for (std::size_t kind = 0; kinds >> kind != 0; ++kind) {
        if ((kinds >> kind & 1U) != 0) count_finding(damage[kind], corpus, line, side);
      }
    }
    if (is_blank(pair.source) || is_blank(pair.target)) continue;
    if (pair.source == pair.target) count_finding(copies, corpus, line, Side::kSource);
    const PairHashes hashes = hashes_of(pair);
    duplicates.add(hashes.back(), line);
    if (survey.is_validation) {
      overlap.add_validation(hashes);
    } else {
      overlap.add_training(hashes, corpus, line);
    }
  }
  keep_found(damage, survey.damage);
  keep_found(std::array{duplicates.result(), copies}, survey.repeats);
  return survey;
}

// Returns the message with which `train` refuses the corpus, if it does.
std::string survey_tokens(const CorpusEncoder& encoder, const SpecialIds& special,
                          CorpusSurvey& survey) {
  const Corpus& corpus = encoder.corpus();
  DropCounts drop_counts;
  RawPair text;
  Sided<TokenIds> ids;
  for (const std::int64_t line : sample_lines(corpus, kPairsToTokenise)) {
    const DropReason reason = encoder.encode(line, nullptr, text, ids);
    drop_counts.add(reason, line);
    if (reason != DropReason::kKept) continue;
    for (const Side side : kSides) {
      survey.tokens[side] += std::ssize(ids[side]);
      survey.unknown_tokens[side] += std::ranges::count(ids[side], special.unknown[side]);
      survey.longest[side] = std::max(survey.longest[side], std::ssize(ids[side]));
    }
  }
  survey.tokenised_pairs = drop_counts.seen();
  survey.drops = drop_counts.drops(corpus);
  return survey.is_validation && drop_counts.dropped() < drop_counts.seen()
             ? ""
             : drop_counts.refusal(corpus);
}

// The line indices, the token cache, and the windows in use and in preparation.
std::int64_t loader_bytes(const Survey& survey, const BatchOptions& options) {
  constexpr std::int64_t kIndexBytesPerPair = 2;
  constexpr std::int64_t kCacheBytesPerPair = 16;
  constexpr std::int64_t kWindowBytesPerPair = 200;
  constexpr std::int64_t kWindows = 3;
  std::int64_t index = 0;
  std::int64_t cache = 0;
  std::int64_t window = 0;
  for (const CorpusSurvey& corpus : survey.corpora) {
    const std::int64_t id_bytes =
        static_cast<std::int64_t>(sizeof(TokenId)) *
        (1 + (corpus.tokens.source + corpus.tokens.target) / corpus.tokenised_pairs);
    index += corpus.pairs * kIndexBytesPerPair;
    cache += corpus.pairs * (kCacheBytesPerPair + id_bytes);
    window = std::max(window, window_pairs(options) * (kWindowBytesPerPair + id_bytes));
  }
  return index + std::min(cache, std::int64_t{options.token_cache_mb} << 20) + kWindows * window;
}

}  // namespace

Survey survey_corpora(const Corpora& corpora, const TextCodec& codec, const BatchOptions& options) {
  Survey survey;
  OverlapFinder overlap;
  for (const auto* list : {&corpora.validation, &corpora.training}) {
    for (const Corpus& corpus : *list) {
      CorpusSurvey& entry = survey.corpora.emplace_back(survey_text(corpus, overlap));
      const CorpusEncoder encoder(corpus, codec, options.max_train_length);
      const std::string refusal = survey_tokens(encoder, codec.special_ids(), entry);
      if (!refusal.empty()) survey.errors.push_back(refusal);
      survey.cache_bytes += corpus.cache_bytes();
    }
  }
  for (std::size_t i = 0; i < corpora.validation.size(); ++i) {
    overlap.report(corpora.validation[i], survey.corpora[i].repeats);
  }
  std::rotate(survey.corpora.begin(), survey.corpora.begin() + std::ssize(corpora.validation),
              survey.corpora.end());
  survey.loader_bytes = loader_bytes(survey, options);
  return survey;
}

}  // namespace onmt

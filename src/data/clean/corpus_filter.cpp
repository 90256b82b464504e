// Applies -filters to whole corpora.
#include "data/clean/corpus_filter.h"

#include <fmt/format.h>

#include <cstring>

#include "data/clean/pair_filter.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/parallel.h"
#include "onmt/text/scripts.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// Raise it when a filter changes, so that no saved verdict is used.
constexpr int kFilterVersion = 2;
constexpr std::int64_t kBytesWorthSaving = std::int64_t{32} << 20;
constexpr std::int64_t kMostPairsInStretch = 16384;
constexpr std::int64_t kMostBytesInStretch = std::int64_t{64} << 20;
constexpr std::size_t kPairsPerFilterTask = 512;

// A set of hashes that takes 10 bytes for each one that it has room for.
class SeenPairs {
 public:
  explicit SeenPairs(std::int64_t room) : slots_(room + room / 4 + 1) {}

  void prefetch(std::uint64_t hash) const { __builtin_prefetch(&slots_[hash % slots_.size()]); }
  // False if it was there already.
  bool insert(std::uint64_t hash) {
    std::size_t place = hash % slots_.size();
    hash |= 1;  // 0 marks a free slot
    while (slots_[place] != 0 && slots_[place] != hash) place = (place + 1) % slots_.size();
    return std::exchange(slots_[place], hash) == 0;
  }

 private:
  std::vector<std::uint64_t> slots_;
};

struct Verdicts {
  Sided<TextSize> kept;
  std::vector<DropReason> reasons;  // for each pair
};

// `held_out` is the corpus itself, with the validation sets to compare with.
Verdicts judge_corpus(const Corpus& held_out, const PairFilter& filter, SeenPairs* seen) {
  Verdicts verdicts{.reasons = std::vector<DropReason>(held_out.pairs())};
  std::vector<std::uint64_t> hashes;
  for_each_stretch(held_out, [&](std::int64_t first, std::span<RawPair> pairs) {
    const std::span reasons = std::span(verdicts.reasons).subspan(first, pairs.size());
    hashes.resize(pairs.size());
    run_numbered_tasks(
        1 + pairs.size() / kPairsPerFilterTask, loader_thread_count(0), [&](std::size_t task) {
          const std::size_t end = std::min(pairs.size(), (task + 1) * kPairsPerFilterTask);
          for (std::size_t i = task * kPairsPerFilterTask; i < end; ++i) {
            reasons[i] = drop_reason_of_text(held_out, pairs[i]);
            if (reasons[i] == DropReason::kKept) reasons[i] = filter.judge(pairs[i]);
            hashes[i] = pair_hash(pairs[i]);
          }
        });
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      constexpr std::size_t kAhead = 8;
      if (seen != nullptr && i + kAhead < pairs.size()) seen->prefetch(hashes[i + kAhead]);
      if (reasons[i] == DropReason::kKept && seen != nullptr && !seen->insert(hashes[i])) {
        reasons[i] = DropReason::kDuplicate;
      }
      if (reasons[i] != DropReason::kKept) continue;
      for (const Side side : kSides) verdicts.kept[side].add(pairs[i][side]);
    }
  });
  return verdicts;
}

// Filtering takes longer than indexing, so a big corpus's verdicts are kept for the next job.
Verdicts saved_or_judged(CacheFolder& cache, const std::string& entry, const Corpus& corpus,
                         const std::function<Verdicts()>& judge) {
  const std::int64_t bytes = corpus.size(Side::kSource).bytes + corpus.size(Side::kTarget).bytes;
  if (!cache.persists() || bytes < kBytesWorthSaving) return judge();
  const Descriptor lock = cache.lock(entry);
  Verdicts verdicts;
  if (const std::string saved = cache.load(entry);
      saved.size() == sizeof verdicts.kept + corpus.pairs()) {
    verdicts.reasons.resize(corpus.pairs());
    std::memcpy(&verdicts.kept, saved.data(), sizeof verdicts.kept);
    std::memcpy(verdicts.reasons.data(), saved.data() + sizeof verdicts.kept, corpus.pairs());
    return verdicts;
  }
  log::info(fmt::format("Filtering corpus '{}'", corpus.name()));
  verdicts = judge();
  std::string record(reinterpret_cast<const char*>(&verdicts.kept), sizeof verdicts.kept);
  cache.save(entry,
             record.append(reinterpret_cast<const char*>(verdicts.reasons.data()), corpus.pairs()));
  return verdicts;
}

void report_verdicts(const Corpus& corpus, const PairFilter& filter, CorpusUse use) {
  if (const std::string expected = filter.expectations(); !expected.empty()) {
    log::info(fmt::format("corpus '{}': the filters expect {}", corpus.name(), expected));
  }
  if (use == CorpusUse::kCleaning) return;
  DropCounts counts;
  for (std::int64_t index = 0; index < corpus.pairs(); ++index)
    counts.add(corpus.verdict(index), index);
  if (corpus.filled_pairs() == 0) throw UserError(counts.report(corpus) + "; check -filters");
  (2 * counts.dropped() > counts.seen() ? log::warning : log::info)(counts.report(corpus));
}

}  // namespace

void for_each_stretch(const Corpus& corpus,
                      const std::function<void(std::int64_t, std::span<RawPair>)>& visit) {
  const std::int64_t longest = corpus.longest_pair_bytes();
  const std::int64_t stretch =
      std::clamp<std::int64_t>(kMostBytesInStretch / (longest + 1), 1, kMostPairsInStretch);
  std::vector<RawPair> pairs;
  for (std::int64_t first = 0; first < corpus.pairs(); first += stretch) {
    pairs.resize(std::min(stretch, corpus.pairs() - first));
    corpus.read_many(first, pairs);
    visit(first, pairs);
  }
}

void filter_corpora(Corpora& corpora, const CorpusOptions& options, CorpusUse use,
                    CacheFolder& cache) {
  std::optional<Corpus> holder;  // of the validation sets' hashes
  std::optional<SeenPairs> seen;
  std::string validation;
  for (const Corpus& set : corpora.validation) validation += fmt::format("{} ", set.fingerprint());
  const std::int64_t all_pairs = corpora.training_pairs();
  for (std::size_t number = 0; number < corpora.training.size(); ++number) {
    Corpus& corpus = corpora.training[number];
    Words names = corpus.spec().filters.value_or(options.filters);
    if (use == CorpusUse::kCleaning && options.drop_valid_overlap) {
      std::erase(names, "none");
      names.emplace_back("overlap");
    }
    const FilterSet filters(names);
    if (filters.empty()) continue;
    if (std::ranges::count(names, "overlap") > 0 && corpora.validation.empty()) {
      throw UserError(
          "-filters overlap needs a validation set; add -valid_src and -valid_tgt, or -valid_file");
    }
    const PairFilter filter(corpus, filters, options.length_ratio);
    const auto judge = [&] {
      Corpus held_out = corpus;
      if (filters.has(DropReason::kHeldOut)) {
        if (!holder) holder.emplace(corpus).hold_out(corpora.validation);
        held_out.hold_out_like(*holder);
      }
      if (!filters.has(DropReason::kDuplicate)) return judge_corpus(held_out, filter, nullptr);
      if (use == CorpusUse::kTraining) seen.emplace(corpus.pairs());
      if (!seen) seen.emplace(all_pairs);
      return judge_corpus(held_out, filter, &*seen);
    };
    const std::uint64_t stamp =
        stable_hash(fmt::format("{} {} {} {} {}", kFilterVersion, corpus.fingerprint(), validation,
                                fmt::join(names, ","), options.length_ratio));
    Verdicts verdicts = saved_or_judged(
        cache, fmt::format("train{}-0-kept-{:016x}", number + 1, stamp), corpus, judge);
    corpus.leave_out(std::move(verdicts.reasons), verdicts.kept);
    report_verdicts(corpus, filter, use);
  }
}

}  // namespace onmt

// Learns a shortlist from parallel text.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/parallel.h"
#include "onmt/infer/shortlist.h"
#include "onmt/text/lexicon.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// The work for a pair grows with the product of its lengths, and long pairs align badly.
constexpr std::size_t kLongestLearnedSide = 256;

// An even sample of the pairs that have text on both sides (Vitter's algorithm R).
std::vector<Sided<std::string>> sample_lines(const ShortlistOptions& options) {
  if (options.src.empty() || options.tgt.empty()) {
    throw UserError("shortlist needs -src and -tgt: parallel text, such as the training corpus");
  }
  if (options.src == "-" && options.tgt == "-") {
    throw UserError("-src and -tgt cannot both be stdin");
  }
  LineReader sources(options.src);
  LineReader targets(options.tgt);
  Random random(1, "shortlist");
  std::vector<Sided<std::string>> sample;
  std::uint64_t seen = 0;
  std::string_view source;
  for (std::string_view target;;) {
    const bool more = sources.next(source);
    if (targets.next(target) != more) {
      const LineReader& shorter = more ? targets : sources;
      throw UserError(fmt::format("{} ends after line {}, but {} goes on; they must be parallel",
                                  shorter.name(), shorter.line_number(),
                                  (more ? sources : targets).name()));
    }
    if (!more) return sample;
    if (is_blank(source) || is_blank(target)) continue;
    if (std::ssize(sample) < options.max_pairs) sample.emplace_back();
    const std::uint64_t place = ++seen == sample.size() ? seen - 1 : random.below(seen);
    if (place < sample.size()) sample[place] = {std::string(source), std::string(target)};
  }
}

const std::string& name_of_side(const ShortlistOptions& options, Side side) {
  if (!options.pair_file.empty()) return options.pair_file;
  return side == Side::kSource ? options.src : options.tgt;
}

void require_known_text(const TextCodec& codec, const ShortlistOptions& options,
                        std::span<const Sided<std::string>> lines,
                        std::span<const Sided<TokenIds>> pairs) {
  constexpr std::size_t kLinesToJudge = 1000;
  const std::size_t judged = std::min(lines.size(), kLinesToJudge);
  for (const Side side : kSides) {
    std::size_t unknown = 0;
    for (std::size_t i = 0; i < judged; ++i) {
      const std::vector<Doubt> doubts = codec.doubts(side, lines[i][side], pairs[i][side]);
      unknown += std::ranges::count(doubts, Doubt::kUnknownText, &Doubt::kind);
    }
    if (2 * unknown <= judged) continue;
    throw UserError(fmt::format(
        "{}: most of its text is unknown to the model; check its language and -transforms",
        name_of_side(options, side)));
  }
}

std::vector<Sided<TokenIds>> read_pairs(const TextCodec& codec, const ShortlistOptions& options) {
  constexpr std::size_t kPairsPerTask = 1024;
  const std::vector<Sided<std::string>> lines = sample_lines(options);
  std::vector<Sided<TokenIds>> pairs(lines.size());
  run_numbered_tasks(lines.size() / kPairsPerTask + 1,
                     options.threads > 0 ? options.threads : available_cores(),
                     [&](std::size_t task) {
                       const std::size_t end = std::min(lines.size(), (task + 1) * kPairsPerTask);
                       for (std::size_t i = task * kPairsPerTask; i < end; ++i) {
                         pairs[i] = {codec.encode(Side::kSource, lines[i].source),
                                     codec.encode(Side::kTarget, lines[i].target)};
                       }
                     });
  require_known_text(codec, options, lines, pairs);
  std::erase_if(pairs, [](const Sided<TokenIds>& pair) {
    const auto [shorter, longer] = std::minmax({pair.source.size(), pair.target.size()});
    return shorter == 0 || longer > kLongestLearnedSide;
  });
  if (pairs.empty()) {
    throw UserError(fmt::format("-src {} and -tgt {} have no pair of 1 to {} tokens a side",
                                name_of_side(options, Side::kSource),
                                name_of_side(options, Side::kTarget), kLongestLearnedSide));
  }
  return pairs;
}

TokenIds commonest_targets(std::span<const Sided<TokenIds>> pairs, int words, int wanted) {
  std::vector<std::int64_t> counts(words);
  for (const Sided<TokenIds>& pair : pairs) {
    for (const TokenId id : pair.target) ++counts[id];
  }
  TokenIds ids(words);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids, std::greater{}, [&](TokenId id) { return counts[id]; });
  ids.resize(std::min(words, wanted));
  std::ranges::sort(ids);
  return ids;
}

void log_coverage(const Shortlist& list, std::span<const Sided<TokenIds>> pairs, int words) {
  constexpr std::size_t kPairsToMeasure = 10'000;
  const std::span<const Sided<TokenIds>> some =
      pairs.first(std::min(pairs.size(), kPairsToMeasure));
  double listed = 0;
  double covered = 0;
  double tokens = 0;
  for (const auto& [source, target] : some) {
    const TokenIds ids = list.words_for(source);
    listed += static_cast<double>(ids.size());
    tokens += static_cast<double>(target.size());
    for (const TokenId id : target) covered += std::ranges::binary_search(ids, id) ? 1 : 0;
  }
  log::info(fmt::format(
      "Learned from {} pairs. A sentence's list has {:.0f} of the {} words, and holds {:.1f}% of "
      "its target's tokens",
      pairs.size(), listed / static_cast<double>(some.size()), words, 100 * covered / tokens));
}

}  // namespace

void ShortlistOptions::declare(OptionTable& table) {
  table.add("src", &src, "Source text to learn from, such as the training corpus").reads();
  table.add("tgt", &tgt, "Its translations, one per line").reads();
  table.add("common_words", &common_words, "The commonest target tokens, which every list has")
      .range(0);
  table.add("translations", &translations, "Further target tokens for each source token").range(1);
  table.add("max_pairs", &max_pairs, "Most pairs to learn from, drawn evenly from the text")
      .range(1);
  table.add("threads", &threads, "Threads that tokenise; 0 means one per core").range(0, 1024);
}

Shortlist Shortlist::learn(const TextCodec& codec, const ShortlistOptions& options) {
  const Vocabulary& sources = codec.vocabulary(Side::kSource);
  const Vocabulary& targets = codec.vocabulary(Side::kTarget);
  const std::vector<Sided<TokenIds>> pairs = read_pairs(codec, options);
  Shortlist list;
  list.target_words_ = targets.size();
  list.tags_ = tags_of(codec);
  list.common_ = commonest_targets(pairs, targets.size(), options.common_words);
  list.offsets_ = {0};
  const auto lexicon = learn_lexicon(pairs, {sources.size(), targets.size()});
  for (TokenId id = 0; id < sources.size(); ++id) {
    int added = 0;
    for (const LexiconEntry& entry : lexicon[id]) {
      if (added == options.translations) break;
      if (std::ranges::binary_search(list.common_, entry.word)) continue;
      list.words_.push_back(entry.word);
      ++added;
    }
    if (!lexicon[id].empty()) {
      // Names and numbers are copied. An empty row would mean that the token was never seen.
      const TokenId itself = targets.find(sources.token(id));
      list.words_.push_back(itself != kNoToken ? itself : codec.special_ids().target_end);
    }
    list.offsets_.push_back(static_cast<std::int32_t>(list.words_.size()));
  }
  log_coverage(list, pairs, targets.size());
  return list;
}

}  // namespace onmt

// Tokenises and batches one stretch of an epoch at a time.
#include "data/loader/window_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "onmt/base/dtype.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/parallel.h"

namespace onmt {
namespace {

// Batches are packed without padding, so sorting more pairs than this gains nothing, and a job
// would wait longer for its first update.
constexpr std::int64_t kPairsWorthSorting = 32768;
constexpr std::size_t kPairsPerEncodingTask = 256;
constexpr std::int64_t kPairsToTry = 1000;

std::vector<CorpusEncoder> make_encoders(const Corpora& corpora, const TextCodec& codec,
                                         int max_length) {
  std::vector<CorpusEncoder> encoders;
  for (const Corpus& corpus : corpora.training) encoders.emplace_back(corpus, codec, max_length);
  return encoders;
}

}  // namespace

Cursor Window::cursor_after(std::size_t taken) const {
  if (taken == batches.size()) return place.next_window();
  Cursor cursor = place;
  cursor.cuts.back().taken = static_cast<std::int64_t>(taken);
  return cursor;
}

double Window::epochs_done(std::size_t taken) const {
  const auto left = static_cast<double>(batches.pairs.size() - batches.starts[taken]);
  return static_cast<double>(place.epoch) +
         (static_cast<double>(place.end) - left) / static_cast<double>(place.epoch_pairs);
}

std::int64_t window_pairs(const BatchOptions& options) {
  const BatchRecipe recipe = BatchRecipe::of(options);
  const std::int64_t one_batch = recipe.unit == BatchRecipe::Unit::kSentences ? recipe.size : 0;
  return std::min<std::int64_t>(options.bucket_size, std::max(kPairsWorthSorting, one_batch));
}

WindowSource::WindowSource(const Corpora& corpora, const TextCodec& codec,
                           const BatchOptions& options, const StreamSetup& setup)
    : options_(options),
      setup_(setup),
      threads_(loader_thread_count(options.loader_threads, setup.local_ranks)),
      logs_(setup.first_local_rank == 0),
      encoders_(make_encoders(corpora, codec, options.max_train_length)),
      lessons_(encoders_.size()),
      mix_(corpora.training, codec.recipe().options.transforms, options, setup.seed),
      cache_(encoders_, std::int64_t{options.token_cache_mb} << 20),
      cursor_(starting_cursor(setup.cursor)),
      drop_counts_(encoders_.size()),
      reported_(encoders_.size()) {
  try_a_sample(codec.special_ids());
  run_numbered_tasks(lessons_.size(), threads_, [&](std::size_t number) {
    lessons_[number] = Lessons(encoders_[number].corpus(), codec, lessons_.size());
  });
}

void WindowSource::try_a_sample(const SpecialIds& special) const {
  run_numbered_tasks(encoders_.size(), threads_, [&](std::size_t number) {
    const CorpusEncoder& encoder = encoders_[number];
    DropCounts drop_counts;
    RawPair text;
    Sided<TokenIds> ids;
    Sided<std::int64_t> tokens;
    Sided<std::int64_t> unknown;
    for (const std::int64_t line : sample_lines(encoder.corpus(), kPairsToTry)) {
      Random random(0, "trial", line);
      drop_counts.add(encoder.encode(line, &random, text, ids), line);
      for (const Side side : kSides) {
        tokens[side] += std::ssize(ids[side]);
        unknown[side] += std::ranges::count(ids[side], special.unknown[side]);
      }
    }
    drop_counts.refuse_if_mostly_dropped(encoder.corpus());
    for (const Side side : kSides) {
      if (!logs_ || 100 * unknown[side] <= kAlarmingUnknownPercent * tokens[side]) continue;
      log::warning(
          fmt::format("corpus '{}': {}% of the {} tokens are not in the vocabulary; check that it "
                      "was made from such text, with the same -transforms. With "
                      "-train_from, -update_vocab adds what it lacks",
                      encoder.corpus().spec().name, 100 * unknown[side] / tokens[side],
                      side == Side::kSource ? "source" : "target"));
    }
  });
}

Cursor WindowSource::starting_cursor(const std::string& text) const {
  if (text.empty()) return {.epoch_pairs = mix_.epoch_pairs()};
  Cursor saved = Cursor::parse(text);
  if (saved.epoch_pairs == mix_.epoch_pairs()) return saved;
  if (logs_) {
    log::warning(fmt::format("An epoch was {} pairs and is now {}, so epoch {} starts afresh",
                             saved.epoch_pairs, mix_.epoch_pairs(), saved.epoch + 1));
  }
  return {.epoch = saved.epoch, .epoch_pairs = mix_.epoch_pairs()};
}

std::pair<Lessons::Subject, Random> WindowSource::lesson_of(const Draw& draw) const {
  Random random(setup_.seed + draw.corpus, "lessons",
                draw.pass * encoders_[draw.corpus].corpus().filled_pairs() + draw.number);
  const Lessons& lessons = lessons_[draw.corpus];
  const Lessons::Subject subject = lessons.empty() ? Lessons::Subject::kNone : lessons.draw(random);
  return {subject, random};
}

bool WindowSource::encode_lesson(const Draw& draw, RawPair& text, Sided<TokenIds>& ids) const {
  auto [subject, random] = lesson_of(draw);
  if (subject == Lessons::Subject::kNone) return false;
  const CorpusEncoder& encoder = encoders_[draw.corpus];
  const Corpus& corpus = encoder.corpus();
  if (encoder.encode(corpus.filled_index(draw.number), nullptr, text, ids) != DropReason::kKept)
    return false;
  const std::optional<RawPair> lesson = lessons_[draw.corpus].teach(subject, text, random);
  // Memory is planned for a token in each byte of the corpus's longest line.
  const auto fits = [&](Side side) {
    return std::ssize(ids[side]) <= corpus.size(side).longest_line_bytes;
  };
  return lesson && encoder.encode(*lesson, &random, ids) == DropReason::kKept &&
         std::ranges::all_of(kSides, fits);
}

void WindowSource::encode_block(std::span<const Draw> draws, std::span<EncodedPair> results,
                                TokenIds& ids) const {
  RawPair text;
  Sided<TokenIds> pair;
  std::vector<Sided<std::size_t>> lengths(draws.size());
  for (const Draw& draw : draws) {
    const Corpus& corpus = encoders_[draw.corpus].corpus();
    if (!cache_.contains(draw)) corpus.prefetch(corpus.filled_index(draw.number));
  }
  for (std::size_t i = 0; i < draws.size(); ++i) {
    const Draw& draw = draws[i];
    std::optional<DropReason> reason =
        encode_lesson(draw, text, pair) ? DropReason::kKept : cache_.find(draw, pair);
    if (!reason) {
      const CorpusEncoder& encoder = encoders_[draw.corpus];
      Random random(setup_.seed, "transforms " + std::to_string(draw.corpus),
                    draw.pass * encoder.corpus().filled_pairs() + draw.number);
      reason = encoder.encode(encoder.corpus().filled_index(draw.number), &random, text, pair);
    }
    results[i].reason = *reason;
    if (*reason != DropReason::kKept) continue;
    lengths[i] = {pair.source.size(), pair.target.size()};
    for (const Side side : kSides) ids.insert(ids.end(), pair[side].begin(), pair[side].end());
  }
  ids.shrink_to_fit();
  std::span<const TokenId> rest = ids;
  for (std::size_t i = 0; i < draws.size(); ++i) {
    const auto [source, target] = lengths[i];
    results[i].pair = {rest.first(source), rest.subspan(source, target)};
    rest = rest.subspan(source + target);
  }
}

std::vector<EncodedPair> WindowSource::encode(std::span<const Draw> draws,
                                              std::vector<TokenIds>& ids,
                                              const std::stop_token& stop) const {
  std::vector<EncodedPair> results(draws.size());
  ids.resize(ceil_div(draws.size(), kPairsPerEncodingTask));
  run_numbered_tasks(ids.size(), threads_, [&](std::size_t task) {
    if (stop.stop_requested()) return;
    const std::size_t first = task * kPairsPerEncodingTask;
    const std::size_t count = std::min(kPairsPerEncodingTask, draws.size() - first);
    encode_block(draws.subspan(first, count), std::span(results).subspan(first, count), ids[task]);
  });
  return results;
}

std::vector<EncodedPair> WindowSource::encode_share(std::span<const Draw> draws,
                                                    std::vector<TokenIds>& ids,
                                                    const std::stop_token& stop,
                                                    const Trade& trade) const {
  const auto start_of = [&](int rank) { return draws.size() * rank / setup_.ranks; };
  const std::size_t first = start_of(setup_.first_local_rank);
  const std::size_t end = start_of(setup_.first_local_rank + setup_.local_ranks);
  std::vector<TokenIds> own_ids;
  std::vector<EncodedPair> results;
  for (const std::string& share :
       trade(pack_pairs(encode(draws.subspan(first, end - first), own_ids, stop)))) {
    ids.push_back(unpack_pairs(share, results));
  }
  require(stop.stop_requested() || results.size() == draws.size(),
          "the processes disagree on a window's sentences");
  return results;
}

std::vector<SentencePair> WindowSource::keep(std::span<const Draw> draws,
                                             std::span<const EncodedPair> results) {
  std::vector<SentencePair> pairs;
  for (std::size_t i = 0; i < draws.size(); ++i) {
    const auto& [reason, pair] = results[i];
    if (lesson_of(draws[i]).first == Lessons::Subject::kNone) cache_.store(draws[i], reason, pair);
    DropCounts& drop_counts = drop_counts_[draws[i].corpus];
    const Corpus& corpus = encoders_[draws[i].corpus].corpus();
    if (drop_counts.seen() < corpus.filled_pairs())
      drop_counts.add(reason, corpus.filled_index(draws[i].number));
    if (reason == DropReason::kKept) pairs.push_back(pair);
  }
  dropped_in_a_row_ = pairs.empty() ? dropped_in_a_row_ + std::ssize(draws) : 0;
  if (dropped_in_a_row_ > std::max(mix_.epoch_pairs(), kPairsToTry)) {
    throw UserError("the transforms drop every training pair; check the length limits");
  }
  report_drops();
  return pairs;
}

// Once for the first window with drops, and once when a corpus has been seen whole.
void WindowSource::report_drops() {
  for (std::size_t number = 0; logs_ && number < drop_counts_.size(); ++number) {
    const DropCounts& drop_counts = drop_counts_[number];
    const Corpus& corpus = encoders_[number].corpus();
    const bool is_due = reported_[number] == 0 || drop_counts.seen() == corpus.filled_pairs();
    if (drop_counts.dropped() == 0 || !is_due || reported_[number] == drop_counts.seen()) continue;
    reported_[number] = drop_counts.seen();
    log::warning(drop_counts.report(corpus));
  }
}

void WindowSource::cut(Window& window, std::vector<SentencePair> pairs) const {
  std::vector<Cursor::Cut>& cuts = window.place.cuts;
  const BatchRecipe recipe = BatchRecipe::of(options_);
  if (cuts.empty() || cuts.back().recipe != recipe) cuts.push_back({recipe});
  const Random random(setup_.seed, "window " + std::to_string(window.place.epoch),
                      window.place.begin);
  for (const Cursor::Cut& cut : cuts) {
    window.batches = shuffled_batches(std::move(pairs), cut.recipe, random);
    window.first_batch = std::min<std::size_t>(cut.taken, window.batches.size());
    const auto left =
        std::span(window.batches.pairs).subspan(window.batches.starts[window.first_batch]);
    pairs = std::vector(left.begin(), left.end());
  }
}

std::shared_ptr<const Window> WindowSource::next(const std::stop_token& stop, const Trade& trade) {
  const std::int64_t epochs = options_.single_pass ? 1 : options_.max_epochs;
  if (epochs != 0 && cursor_.epoch >= epochs) return nullptr;
  if (cursor_.end == cursor_.begin) {
    // Equal windows, so that an epoch does not end on a few pairs of very different lengths.
    const std::int64_t left = cursor_.epoch_pairs - cursor_.begin;
    cursor_.end += ceil_div(left, ceil_div(left, window_pairs(options_)));
  }
  auto window = std::make_shared<Window>();
  const Cursor& place = window->place = std::exchange(cursor_, cursor_.next_window());
  const std::vector<Draw> draws = mix_.draws(place.epoch, place.begin, place.end);
  const std::vector<EncodedPair> results =
      trades() ? encode_share(draws, window->ids, stop, trade) : encode(draws, window->ids, stop);
  if (stop.stop_requested()) return nullptr;
  cut(*window, keep(draws, results));
  return window;
}

}  // namespace onmt

// The training data as a sequence of updates.
#include "onmt/data/update_stream.h"

#include <algorithm>

#include "data/loader/batching.h"
#include "data/loader/window_queue.h"
#include "data/loader/window_source.h"
#include "onmt/base/error.h"
#include "onmt/base/stopwatch.h"

namespace onmt {

// One rank's place in the windows. Every rank goes through all batches and keeps its own share.
class BatchReader {
 public:
  BatchReader(WindowQueue& queue, int number) : queue_(&queue), number_(number) {}

  // The next batch; empty at the end of the data.
  std::span<const SentencePair> peek(Update& update, const AllGather& all_gather) {
    while (!window_ || batch_ == window_->batches.size()) {
      const Stopwatch watch;
      std::shared_ptr<const Window> next = queue_->next(number_, all_gather);
      update.seconds_waited += watch.seconds();
      if (!next) return {};
      window_ = std::move(next);
      batch_ = window_->first_batch;
    }
    return window_->batches[batch_];
  }

  // Moves the batch that `peek` gave into `batches`, and numbers its pairs.
  void take(Update& update, BatchList& batches) {
    if (update.storage.empty() || update.storage.back() != window_) {
      update.storage.push_back(window_);
    }
    batches.add(window_->batches[batch_++]);
    while (update.total.sentences < std::ssize(batches.pairs)) {
      SentencePair& pair = batches.pairs[update.total.sentences];
      pair.number = static_cast<std::uint32_t>(update.total.sentences);
      update.total += BatchSize::of(pair);
    }
    last_window_ = window_;
    last_taken_ = batch_;
  }

  // Says where the last batch taken leaves the run.
  void mark(Update& update) const {
    update.cursor = last_window_->cursor_after(last_taken_).text();
    update.epoch = last_window_->place.epoch + 1;
    update.epochs_done = last_window_->epochs_done(last_taken_);
  }

 private:
  WindowQueue* queue_;
  int number_;
  std::shared_ptr<const Window> window_;
  std::size_t batch_ = 0;
  std::shared_ptr<const Window> last_window_;  // `peek` may have moved on from it
  std::size_t last_taken_ = 0;
};

namespace {

// Rows that a sentence of the corpora is unlikely to exceed: a token for each byte, and a few more.
std::int64_t likely_longest_rows(const Corpora& corpora, Side side) {
  constexpr std::int64_t kAddedTokens = 8;
  std::int64_t bytes = 0;
  for (const Corpus& corpus : corpora.training) {
    bytes = std::max(bytes, corpus.size(side).longest_line_bytes);
  }
  return bytes + kAddedTokens;
}

}  // namespace

BatchSize largest_micro_batch(const Corpora& corpora, const BatchOptions& options, int ranks) {
  const BatchRecipe recipe = BatchRecipe::of(options);
  const std::int64_t longest = options.max_train_length;
  BatchSize size;
  switch (recipe.unit) {
    case BatchRecipe::Unit::kSentences:
      size.sentences = std::max(recipe.size, recipe.multiple);
      size.source_tokens =
          size.sentences * std::min(longest, likely_longest_rows(corpora, Side::kSource));
      size.target_tokens =
          size.sentences * std::min(longest, likely_longest_rows(corpora, Side::kTarget));
      break;
    case BatchRecipe::Unit::kPaddedTokens:
      size = {std::max(recipe.size / 3, recipe.multiple), recipe.size, recipe.size};
      break;
    case BatchRecipe::Unit::kUpdateTokens:
      // Ranks are balanced by source and target tokens together, so either side may exceed its
      // share.
      size.target_tokens = ranks == 1 ? recipe.size : std::int64_t{recipe.size} * 5 / 4 / ranks;
      size.source_tokens = std::int64_t{recipe.size} * 3 / 2 / ranks;
      size.sentences = std::max<std::int64_t>(size.target_tokens / 2, recipe.multiple);
      break;
  }
  return {size.sentences, std::max(size.source_tokens, longest),
          std::max(size.target_tokens, longest)};
}

struct UpdateStream::State {
  State(const Corpora& corpora, const TextCodec& codec, const BatchOptions& batch_options,
        const StreamSetup& stream_setup)
      : options(batch_options),
        setup(stream_setup),
        source(corpora, codec, options, setup),
        queue(source, setup.local_ranks),
        completed_steps(setup.local_ranks, setup.completed_steps) {
    for (int rank = 0; rank < setup.local_ranks; ++rank) readers.emplace_back(queue, rank);
  }

  // The batches of all ranks.
  BatchList gather(int local_rank, Update& update, const AllGather& all_gather) {
    BatchReader& reader = readers.at(local_rank);
    const std::size_t wanted =
        static_cast<std::size_t>(setup.ranks) * options.accumulation(completed_steps[local_rank]++);
    const std::int64_t tokens = options.tokens_per_update;
    BatchList batches;
    while (tokens > 0 ? update.total.target_tokens < tokens : batches.size() < wanted) {
      const std::span<const SentencePair> batch = reader.peek(update, all_gather);
      if (batch.empty()) break;
      const bool overflows =
          tokens > 0 && update.total.target_tokens + size_of(batch).target_tokens > tokens;
      if (overflows && batches.size() > 0) break;
      reader.take(update, batches);
    }
    if (batches.size() > 0) reader.mark(update);
    return batches;
  }

  BatchOptions options;
  StreamSetup setup;
  WindowSource source;
  WindowQueue queue;
  std::vector<BatchReader> readers;
  std::vector<std::int64_t> completed_steps;  // by local rank
};

UpdateStream::UpdateStream(const Corpora& corpora, const TextCodec& codec,
                           const BatchOptions& options, const StreamSetup& setup) {
  require(setup.local_ranks > 0 && setup.first_local_rank + setup.local_ranks <= setup.ranks,
          "the local ranks are not among the stream's ranks");
  state_ = std::make_unique<State>(corpora, codec, options, setup);
}

UpdateStream::~UpdateStream() = default;

std::optional<Update> UpdateStream::next(int local_rank) {
  return next(local_rank, {});
}

std::optional<Update> UpdateStream::next(int local_rank, const AllGather& all_gather) {
  Update update;
  const BatchList batches = state_->gather(local_rank, update, all_gather);
  if (batches.size() == 0) return std::nullopt;

  const StreamSetup& setup = state_->setup;
  const int rank = setup.first_local_rank + local_rank;
  const int multiple = state_->options.batch_size_multiple;
  const auto keep = [&](std::span<const SentencePair> pairs) {
    append_micro_batches(pairs, setup.micro_batch_limit, multiple, update.micro_batches);
  };
  if (state_->options.tokens_per_update > 0) {
    keep(even_share(batches.pairs, rank, setup.ranks, multiple));
  } else {
    for (std::size_t batch = rank; batch < batches.size(); batch += setup.ranks) {
      keep(batches[batch]);
    }
  }
  return update;
}

}  // namespace onmt

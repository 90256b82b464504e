// Tokenises and batches one stretch of an epoch at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <utility>
#include <vector>

#include "data/lessons/lessons.h"
#include "data/loader/batching.h"
#include "data/loader/corpus_encoder.h"
#include "data/loader/corpus_mix.h"
#include "data/loader/cursor.h"
#include "data/loader/encoded_pairs.h"
#include "data/loader/token_cache.h"
#include "onmt/data/update_stream.h"

namespace onmt {

// A stretch of an epoch, tokenised and cut into batches: a pure function of seed and cursor.
struct Window {
  Cursor place;  // its last cut is the one that made `batches`
  BatchList batches;
  std::size_t first_batch = 0;  // an earlier job trained on those before it
  std::vector<TokenIds> ids;    // what the pairs point into

  // The place after the first `taken` batches.
  Cursor cursor_after(std::size_t taken) const;
  double epochs_done(std::size_t taken) const;
};

// The pairs that are sorted together under these options.
std::int64_t window_pairs(const BatchOptions& options);

// Makes the windows of a run, one after another, each on several threads.
class WindowSource {
 public:
  // Throws UserError if most of a sample of some corpus is dropped, and warns if much is unknown.
  WindowSource(const Corpora& corpora, const TextCodec& codec, const BatchOptions& options,
               const StreamSetup& setup);

  // Gives this process's share of a window, and returns every rank's; nothing if asked to stop.
  using Trade = std::function<std::vector<std::string>(std::string)>;
  bool trades() const { return setup_.divides_work && setup_.local_ranks < setup_.ranks; }

  // The next window, which may have no batches left; null at the end of the data, or if asked to
  // stop. If it `trades`, it does so once for each window.
  std::shared_ptr<const Window> next(const std::stop_token& stop, const Trade& trade);

 private:
  void try_a_sample(const SpecialIds& special) const;
  Cursor starting_cursor(const std::string& text) const;
  // The lesson of this use of a pair, and the random numbers to give it with.
  std::pair<Lessons::Subject, Random> lesson_of(const Draw& draw) const;
  // False if the pair has no lesson this time.
  bool encode_lesson(const Draw& draw, RawPair& text, Sided<TokenIds>& ids) const;
  void encode_block(std::span<const Draw> draws, std::span<EncodedPair> results,
                    TokenIds& ids) const;
  // The pairs point into `ids`.
  std::vector<EncodedPair> encode(std::span<const Draw> draws, std::vector<TokenIds>& ids,
                                  const std::stop_token& stop) const;
  std::vector<EncodedPair> encode_share(std::span<const Draw> draws, std::vector<TokenIds>& ids,
                                        const std::stop_token& stop, const Trade& trade) const;
  // Caches and counts the pairs, and returns those to train on.
  std::vector<SentencePair> keep(std::span<const Draw> draws, std::span<const EncodedPair> results);
  void cut(Window& window, std::vector<SentencePair> pairs) const;
  void report_drops();

  BatchOptions options_;
  StreamSetup setup_;
  int threads_;
  bool logs_;  // only one process of a job does

  std::vector<CorpusEncoder> encoders_;
  std::vector<Lessons> lessons_;  // for each corpus
  CorpusMix mix_;
  TokenCache cache_;
  Cursor cursor_;
  std::vector<DropCounts> drop_counts_;  // of the first pass over each corpus in this job
  std::vector<std::int64_t> reported_;   // how many pairs the last report covered
  std::int64_t dropped_in_a_row_ = 0;
};

}  // namespace onmt

// Sentence pairs, micro-batches and updates as token ids.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace onmt {

// A pair as token ids. Neither side has start or end tokens, and neither is empty.
struct SentencePair {
  std::span<const std::int32_t> source;
  std::span<const std::int32_t> target;
  // Its place in the whole update (or validation set), whichever rank has it. It keys dropout.
  std::uint32_t number = 0;
};

struct BatchSize {
  std::int64_t sentences = 0;
  std::int64_t source_tokens = 0;
  std::int64_t target_tokens = 0;  // with one end token per sentence: the decoder's rows

  static BatchSize of(const SentencePair& pair) {
    return {1, std::ssize(pair.source), std::ssize(pair.target) + 1};
  }
  BatchSize& operator+=(const BatchSize& other) {
    sentences += other.sentences;
    source_tokens += other.source_tokens;
    target_tokens += other.target_tokens;
    return *this;
  }
  bool fits(const BatchSize& limit) const {
    return sentences <= limit.sentences && source_tokens <= limit.source_tokens &&
           target_tokens <= limit.target_tokens;
  }
  bool operator==(const BatchSize&) const = default;
};

// What one device computes at a time. It is never empty.
struct MicroBatch {
  std::vector<SentencePair> pairs;
  BatchSize size;

  void add(const SentencePair& pair) {
    pairs.push_back(pair);
    size += BatchSize::of(pair);
  }
};

// One rank's share of an optimiser step.
struct Update {
  std::vector<MicroBatch> micro_batches;  // possibly none
  BatchSize total;                        // over all ranks
  std::int64_t epoch = 1;                 // that of its last sentence, counted from 1
  double epochs_done = 0;                 // after it; 2.5 is halfway through the third
  std::string cursor;                     // one short ASCII line: where the next update starts
  double seconds_waited = 0;              // for the loader
  std::vector<std::shared_ptr<const void>> storage;  // keeps the pairs' ids alive
};

}  // namespace onmt

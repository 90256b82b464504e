// Options for beam search, sampling and batch size.
#pragma once

#include <cstdint>

#include "onmt/base/options.h"

namespace onmt {

enum class LengthPenalty : std::uint8_t { kNone, kWu, kAverage };
enum class CoveragePenalty : std::uint8_t { kNone, kWu, kSummary };

// OpenNMT-py's default ratio cuts good translations of short sentences; this one only ends loops.
inline constexpr double kSafeLengthRatio = 3;

// Fields are named after their options, and the defaults are OpenNMT-py's.
struct SearchOptions {
  int beam_size = 5;
  int n_best = 1;
  double ratio = 0;
  double beam_patience = 0;
  LengthPenalty length_penalty = LengthPenalty::kAverage;
  double alpha = 1;
  CoveragePenalty coverage_penalty = CoveragePenalty::kNone;
  double beta = 0;
  bool stepwise_penalty = false;

  int min_length = 0;
  int max_length = 250;
  double max_length_ratio = 1.25;
  int block_ngram_repeat = 0;
  Words ignore_when_blocking;
  bool ban_unk_token = false;

  int random_sampling_topk = 0;
  double random_sampling_topp = 0;
  double random_sampling_temp = 1;
  std::int64_t seed = -1;

  bool samples() const { return random_sampling_topk != 0 || random_sampling_topp != 0; }

  void declare(OptionTable& table);
  // Throws UserError for options that contradict each other.
  void validate() const;
};

enum class BatchUnit : std::uint8_t { kSentences, kTokens };

// How much one device works on at a time. It changes speed and memory, and results only by
// rounding.
struct BatchLimit {
  int size = 0;  // 0 chooses from the device and its memory
  BatchUnit unit = BatchUnit::kSentences;

  void declare(OptionTable& table);
};

}  // namespace onmt

// Arguments of the operations that choose the next tokens.
#pragma once

#include <cstdint>

#include "onmt/backend/matrix.h"

// All arrays are in device memory.
namespace onmt {

// The output layer for a list of words per row. With w = words[first_words[r] + c], out[r][c] is
// hidden[r] . weight[w] + bias[w], or with `accumulate` that much more than it was. Columns from
// word_counts[r] on become minus infinity. No row's result depends on the other rows.
struct ShortlistLogitsArgs {
  Matrix hidden;
  Matrix weight;  // [vocabulary, hidden.cols]
  Matrix bias;    // optional
  const std::int32_t* words = nullptr;
  const std::int32_t* first_words = nullptr;  // [rows]
  const std::int32_t* word_counts = nullptr;  // [rows], at most out.cols
  int rows_per_list = 1;  // rows from each multiple of this to the next have the same list
  Matrix out;
  bool accumulate = false;
};

// Each row's distribution is log_softmax(logit_scale * logits) over the first `classes` columns.
// Bans apply after that, and leave the other log-probabilities as they are. A row without a
// distribution, for a NaN or plus infinity in it, reports NaN as its first log-probability.
struct TokenScores {
  Matrix logits;  // the back end's dtype or fp32, with any number of rows; may be overwritten
  int classes = 0;
  float logit_scale = 1;
  // Optional: row r bans banned_ids[ban_offsets[r]] up to banned_ids[ban_offsets[r + 1]].
  const std::int32_t* ban_offsets = nullptr;
  const std::int32_t* banned_ids = nullptr;
  // Optional [rows]: an id that is not negative is the row's only candidate, banned or not.
  const std::int32_t* forced_ids = nullptr;
  // Optional: row r reports column c as the id words[first_words[r] + c]. All ids that go in, such
  // as the bans, are columns.
  const std::int32_t* words = nullptr;
  const std::int32_t* first_words = nullptr;
};

// Each row's k best candidates, best first, the lower id first among equals. Places for which no
// candidate is left get id -1 and minus infinity.
struct TopKArgs {
  TokenScores scores;
  int k = 0;
  std::int32_t* ids = nullptr;  // [rows, k]
  float* log_probs = nullptr;   // [rows, k]
};

// Draws one candidate per row, in proportion to exp(log-probability / temperature). The draw is
// among the likeliest candidates that together reach top_p of that mass, and of those the best
// top_k; 0 turns either off, and ties with the last one kept stay in. The result is the first id
// at which the running mass of those kept, in id order, exceeds uniforms[r] times their total.
struct SampleArgs {
  TokenScores scores;
  float temperature = 1;
  int top_k = 0;
  float top_p = 0;
  const float* uniforms = nullptr;  // [rows], in [0, 1)
  std::int32_t* ids = nullptr;      // [rows]
  float* log_probs = nullptr;       // [rows], not divided by the temperature
};

}  // namespace onmt

// Arguments of the operations that choose the next tokens.
#pragma once

#include <cstdint>

#include "onmt/backend/matrix.h"

// All arrays are in device memory.
namespace onmt {

// Each row's distribution is log_softmax(logit_scale * logits) over the first `classes` columns.
// Bans apply after that, and leave the other log-probabilities as they are.
struct TokenScores {
  Matrix logits;  // the back end's dtype or fp32; may be overwritten
  int classes = 0;
  float logit_scale = 1;
  // Optional: row r bans banned_ids[ban_offsets[r]] up to banned_ids[ban_offsets[r + 1]].
  const std::int32_t* ban_offsets = nullptr;
  const std::int32_t* banned_ids = nullptr;
  // Optional [rows]: an id that is not negative is the row's only candidate, banned or not.
  const std::int32_t* forced_ids = nullptr;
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

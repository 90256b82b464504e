// Dropout masks as pure functions of the seed, the update and the position.
#pragma once

#include <cstdint>

#include "onmt/base/philox.h"

namespace onmt {

// What changes from one update to the next. It lives in device memory, so that a recorded graph
// can be replayed; the host uploads it before each update.
struct StepInputs {
  std::uint64_t seed = 0;
  std::uint32_t update = 0;
  float learning_rate = 0;
  float loss_weight = 1;     // 1 / the update's tokens (or sentences) over all devices
  float average_weight = 0;  // share of the new weights in the moving average; 0 leaves it alone
};

// A dropout mask is a pure function of seed, update, site, row key and column. Backward passes
// regenerate it, and it does not depend on the back end or on how an update is cut into batches.
struct Dropout {
  float rate = 0;  // 0 turns it off, and the pointers may then be null
  std::uint32_t site = 0;
  const std::uint32_t* row_keys = nullptr;  // device, [rows]
  const StepInputs* step = nullptr;         // device
};

inline constexpr int kPositionBits = 13;
inline constexpr int kMaxPositions = 1 << kPositionBits;

constexpr std::uint32_t dropout_row_key(std::uint32_t sentence_in_update, std::uint32_t position) {
  return sentence_in_update << kPositionBits | position;
}

// One Philox block decides 8 neighbouring columns. Rows use `column / 8` as the group; attention
// weights use this one, with the query's row key.
ONMT_HOST_DEVICE constexpr std::uint32_t attention_dropout_group(int head, int key_position) {
  return static_cast<std::uint32_t>(head) << 16 | static_cast<std::uint32_t>(key_position / 8);
}

ONMT_HOST_DEVICE inline PhiloxBlock dropout_bits(const StepInputs& step, std::uint32_t site,
                                                 std::uint32_t row_key, std::uint32_t group) {
  return philox({{group, row_key, step.update, site}}, step.seed);
}

ONMT_HOST_DEVICE inline std::uint32_t dropout_threshold(float rate) {
  return static_cast<std::uint32_t>(rate * 65536.0F);
}

// Whether column `lane` (0 to 7) of the group survives. Survivors are scaled by 1 / (1 - rate).
ONMT_HOST_DEVICE inline bool dropout_keeps(const PhiloxBlock& bits, int lane,
                                           std::uint32_t threshold) {
  return (bits.word[lane / 2] >> (lane % 2 * 16) & 0xFFFFU) >= threshold;
}

}  // namespace onmt

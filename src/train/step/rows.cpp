// Rounds a batch's token count to its number of rows.
#include "train/step/rows.h"

#include <algorithm>
#include <bit>

#include "onmt/backend/matrix.h"

namespace onmt {

int rows_for(std::int64_t tokens, bool on_gpu) {
  const auto count = static_cast<unsigned>(tokens);
  const unsigned multiple = on_gpu ? std::max(std::bit_floor(count) / 32, 32U) : kPadMultiple;
  return static_cast<int>(round_up(count, multiple));
}

}  // namespace onmt

// Rounds a batch's token count to its number of rows.
#pragma once

#include <cstdint>

namespace onmt {

// The rows that hold `tokens`. A GPU rounds more coarsely, by about 1.5% on average, so that a few
// recorded graphs serve all batches.
int rows_for(std::int64_t tokens, bool on_gpu);

}  // namespace onmt

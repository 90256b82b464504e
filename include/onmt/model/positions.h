// Sinusoid tables and ALiBi's slopes.
#pragma once

#include <vector>

#include "onmt/model/config.h"

namespace onmt {

// [positions, padded width], row-major.
std::vector<float> sinusoid_table(PositionTable layout, int positions, int width);

// One slope per head (Press et al. 2022).
std::vector<float> alibi_slopes(int heads);

}  // namespace onmt

// Sinusoid tables, ALiBi's slopes and T5's buckets.
#pragma once

#include <cstdint>
#include <vector>

#include "onmt/model/config.h"

namespace onmt {

// [positions, padded width], row-major.
std::vector<float> sinusoid_table(PositionTable layout, int positions, int width);

// One slope per head (Press et al. 2022).
std::vector<float> alibi_slopes(int heads);

// The bucket of each distance from a query to a key, from -max_distance to max_distance (Raffel et
// al. 2020). Near distances have a bucket each, and far ones share buckets that grow geometrically.
std::vector<std::int32_t> distance_buckets(int buckets, int max_distance, bool causal);

}  // namespace onmt

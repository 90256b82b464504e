// Sinusoid tables, ALiBi's slopes and T5's buckets.
#include "onmt/model/positions.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace onmt {

std::vector<float> sinusoid_table(PositionTable layout, int positions, int width) {
  const auto stride = static_cast<std::size_t>(round_up(width, kPadMultiple));
  std::vector<float> table(positions * stride);
  const int sines = (width + 1) / 2;
  for (int i = 0; i < sines; ++i) {
    const double exponent = layout == PositionTable::kConcat
                                ? static_cast<double>(i) / std::max(sines - 1, 1)
                                : 2.0 * i / width;
    const double frequency = std::pow(10000.0, -exponent);
    const bool interleaved = layout == PositionTable::kInterleaved;
    const int sine_col = interleaved ? 2 * i : i;
    const int cosine_col = interleaved ? 2 * i + 1 : sines + i;
    for (int position = 0; position < positions; ++position) {
      float* row = &table[position * stride];
      row[sine_col] = static_cast<float>(std::sin(position * frequency));
      if (cosine_col < width) row[cosine_col] = static_cast<float>(std::cos(position * frequency));
    }
  }
  return table;
}

std::vector<float> alibi_slopes(int heads) {
  const auto power = static_cast<int>(std::bit_floor(static_cast<unsigned>(heads)));
  std::vector<float> slopes(heads);
  for (int head = 0; head < heads; ++head) {
    // Heads beyond a power of two take every other slope of the next power.
    const double rank = head < power ? head + 1 : head - power + 0.5;
    slopes[head] = static_cast<float>(std::exp2(-8 * rank / power));
  }
  return slopes;
}

std::vector<std::int32_t> distance_buckets(int buckets, int max_distance, bool causal) {
  constexpr double kRounding = 1e-9;  // a distance that starts a bucket exactly belongs to it
  const int per_direction = causal ? buckets : buckets / 2;
  const int exact = per_direction / 2;
  const double span = std::log(static_cast<double>(max_distance) / exact);
  std::vector<std::int32_t> table;
  for (int distance = -max_distance; distance <= max_distance; ++distance) {
    int bucket = causal ? std::max(-distance, 0) : std::abs(distance);
    if (bucket >= exact) {
      const double share = std::log(static_cast<double>(bucket) / exact) / span;
      bucket = exact + static_cast<int>(share * (per_direction - exact) + kRounding);
    }
    table.push_back(std::min(bucket, per_direction - 1) +
                    (!causal && distance > 0 ? per_direction : 0));
  }
  return table;
}

}  // namespace onmt

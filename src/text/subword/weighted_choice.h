// Draws an index by log-weights.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "onmt/base/random.h"

namespace onmt {

// Both take at least one value.
inline double log_sum_exp(std::span<const double> log_weights) {
  const double largest = *std::ranges::max_element(log_weights);
  double sum = 0;
  for (const double log_weight : log_weights) sum += std::exp(log_weight - largest);
  return largest + std::log(sum);
}

inline std::size_t choose_by_log_weight(std::span<const double> log_weights, Random& random) {
  const double total = log_sum_exp(log_weights);
  double left = random.uniform();
  for (std::size_t index = 0; index < log_weights.size(); ++index) {
    left -= std::exp(log_weights[index] - total);
    if (left < 0) return index;
  }
  return static_cast<std::size_t>(std::ranges::max_element(log_weights) - log_weights.begin());
}

}  // namespace onmt

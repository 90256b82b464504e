// A half-open range of indices that divides into parts.
#pragma once

#include <algorithm>
#include <cstddef>

#include "onmt/base/dtype.h"

namespace onmt::cpu {

struct Range {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
  // One of `parts` nearly equal pieces, which start at multiples of `unit` from `first`.
  Range part(int index, int parts, int unit = 1) const {
    const std::ptrdiff_t units = ceil_div(size(), unit);
    const auto edge = [&](int i) {
      return std::min(end, first + static_cast<int>(units * i / parts) * unit);
    };
    return {edge(index), edge(index + 1)};
  }
};

}  // namespace onmt::cpu

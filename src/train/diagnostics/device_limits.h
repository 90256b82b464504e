// Measures a device's GEMM rate and memory bandwidth.
#pragma once

#include <algorithm>
#include <functional>

#include "onmt/backend/meter.h"

namespace onmt {

// The rates that a device was measured to reach with nothing in its way.
struct DeviceLimits {
  double flops_per_second = 0;  // of a square GEMM
  double bytes_per_second = 0;  // read plus written, by a copy

  bool is_bound_by_bytes(const Work& work) const {
    return work.bytes() / bytes_per_second > work.flops() / flops_per_second;
  }
  double floor_seconds(const Work& work) const {
    return std::max(work.flops() / flops_per_second, work.bytes() / bytes_per_second);
  }
};

DeviceLimits measure_limits(Backend& backend);

// The time of one call of `work`, which queues work on `backend`. Work that is too short to hide
// the cost of waiting for a GPU is repeated.
double seconds_of(Backend& backend, const std::function<void()>& work);

}  // namespace onmt

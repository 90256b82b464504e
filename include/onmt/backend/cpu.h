#pragma once

#include <memory>

#include "onmt/backend/backend.h"

namespace onmt {

// The cores that this job may use, given its affinity and its cgroup's quota.
int available_cores();

// Activations and weights are always fp32 on the CPU, and device memory is host memory.
// `precision` chooses the arithmetic inside GEMMs. `threads` 0 means every available core.
std::unique_ptr<Backend> make_cpu_backend(int threads = 0, Precision precision = Precision::kFp32);

}  // namespace onmt

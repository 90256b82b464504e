// A back end that only counts memory and work.
#pragma once

#include <memory>

#include "onmt/backend/backend.h"

namespace onmt {

// A back end that computes nothing and whose memory is only addresses. Running a model on it tells
// how much memory and GEMM work the real thing takes, on a machine that could not run it.
std::unique_ptr<Backend> make_planning_backend(const DeviceInfo& imitated);

}  // namespace onmt

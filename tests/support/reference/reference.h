#pragma once

#include <memory>

#include "onmt/backend/backend.h"

namespace onmt {

// The contracts of include/onmt/backend as plain scalar loops in double precision. Only loads and
// stores round, to `dtype` or fp32. New memory holds NaNs, and a misaligned view throws.
std::unique_ptr<Backend> make_reference_backend(DType dtype = DType::kF32);

}  // namespace onmt

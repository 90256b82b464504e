#pragma once

#include "backend/cpu/simd/panels.h"

ONMT_SIMD_BEGIN

// Packs the right operand of a product in parallel. A weight is packed only the first time;
// anything else lasts as long as the shared scratch.
Panels pack(Context& context, const Matrix& b, bool transposed, bool is_weight);

ONMT_SIMD_END

// The operations of Backend, as compiled for one instruction set.
#pragma once

#include "backend/cpu/simd/vector.h"
#include "backend/kernel_operations.h"

ONMT_SIMD_BEGIN

void run(Context& context, const GemmArgs& args);
void run(Context& context, const OutputLossArgs& args);
void run(Context& context, const AttentionArgs& args);
void run(Context& context, const AttentionBackwardArgs& args);
// `turns` is [positions, 2, rotated_dims / 2]: the cosines of a position, and then its sines.
void run(Context& context, const RotaryArgs& args, const float* turns);
#define ONMT_DECLARE_KERNEL(name, Args) void run(Context& context, const Args& args);
ONMT_KERNEL_OPERATIONS(ONMT_DECLARE_KERNEL)

ONMT_SIMD_END

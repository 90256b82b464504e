#pragma once

#include <cstdint>

#include "onmt/base/dtype.h"

// The warp-wide matrix instructions of PTX. Each function takes the operands of all 32 lanes.
// Products are summed in fp32 in order, which is not how Tensor Cores round.
namespace onmt::emulator {

struct MmaOperands {
  DType dtype;
  float* c;                // 4 values
  const std::uint32_t* a;  // depth / 4 words
  const std::uint32_t* b;  // depth / 8 words
};

// On MmaOperands.
void mma_m16n8k8(void* const* operands);
void mma_m16n8k16(void* const* operands);

// On one word, in place.
void movmatrix_trans(void* const* operands);

}  // namespace onmt::emulator

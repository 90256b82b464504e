// GEMMs that skip the zeros which ReLU leaves.
#pragma once

#include "backend/cpu/simd/vector.h"

ONMT_SIMD_BEGIN

// Computes an fp32 GEMM if a sample shows that `a`, the `b` of a weight gradient, or `needed` is
// mostly zeros. Otherwise returns false, having done nothing.
//
// In a trained model most outputs of ReLU are zero, and so are the same places of their gradient.
// Where `a` is not transposed the sums are those of the tiles, bit for bit, so a row's result does
// not depend on which way its batch went.
bool multiply_if_sparse(Context& context, const GemmArgs& args);

ONMT_SIMD_END

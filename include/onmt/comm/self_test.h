// Quick proofs that a device computes and that the ranks reach each other.
#pragma once

#include <string>

#include "onmt/comm/devices.h"

namespace onmt {

// Runs a GEMM with the sizes, strides, types and epilogue of `shape`, whose addresses it ignores,
// on small whole numbers. Every value of the result must be exact. The host's work does not grow
// with K.
bool gives_known_answer(Backend& backend, const GemmArgs& shape);
// "4096 x 512 x 2048 NT in fp16 with a bias": all that tells one such GEMM from another.
std::string describe_gemm(const GemmArgs& shape);

// For these two, a wrong result throws DeviceError, or RunError on a CPU.
void test_gemm(Backend& backend);
// A collective call.
void test_all_reduce(Replica& replica);

}  // namespace onmt

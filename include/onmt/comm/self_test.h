// Quick proofs that a device computes and that the ranks reach each other.
#pragma once

#include "onmt/comm/devices.h"

// A wrong result throws
// DeviceError, or RunError between CPU processes.
namespace onmt {

void test_gemm(Backend& backend);
// A collective call.
void test_all_reduce(Replica& replica);

}  // namespace onmt

#pragma once

#include "onmt/comm/devices.h"

// Quick proofs that a device computes and that the ranks reach each other. A wrong result throws
// DeviceError, or RunError between CPU processes.
namespace onmt {

void test_gemm(Backend& backend);
// A collective call.
void test_all_reduce(Replica& replica);

}  // namespace onmt

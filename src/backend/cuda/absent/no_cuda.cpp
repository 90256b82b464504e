// Stands in for the CUDA back end in a build without it.
#include "onmt/backend/cuda.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

constexpr const char* kCpuOnly =
    "this build of onmt is CPU-only, since it was made without a CUDA toolkit. Install one and "
    "run tools/build again";

}  // namespace

GpuInventory list_gpus() {
  return {.problem = kCpuOnly};
}

void claim_gpus(const std::vector<GpuCard>& /*cards*/, bool /*with_collectives*/) {
  throw DeviceError(kCpuOnly);
}

std::size_t total_gpu_bytes(int /*device*/) {
  throw DeviceError(kCpuOnly);
}

void check_gpu_libraries(bool /*with_collectives*/) {
  throw DeviceError(kCpuOnly);
}

std::unique_ptr<GpuBackend> make_cuda_backend(const CudaOptions& /*options*/) {
  throw DeviceError(kCpuOnly);
}

}  // namespace onmt

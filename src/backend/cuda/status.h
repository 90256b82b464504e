// Turns CUDA's statuses into errors that name the cause and the cure.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <type_traits>

#include "onmt/base/error.h"

namespace onmt::cuda {

// A call into CUDA or one of its libraries failed.
struct CudaFailure : RunError {
  using RunError::RunError;
};

// Throws DeviceError for a status that means the card cannot be used, else CudaFailure.
void check(cudaError_t status, const char* doing);

// Causes, each with its cure, that both NVML and the runtime can find.
std::string no_driver_problem();
std::string old_driver_problem(int supported_cuda_version);
std::string mismatched_driver_problem();
std::string busy_card_problem();

// Owns a runtime handle.
template <typename Handle, cudaError_t (*Destroy)(Handle)>
struct Destroyer {
  void operator()(Handle handle) const { Destroy(handle); }
};
template <typename Handle, cudaError_t (*Destroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, Destroy>>;

}  // namespace onmt::cuda

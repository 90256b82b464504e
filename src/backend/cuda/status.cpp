// Turns CUDA's statuses into errors that name the cause and the cure.
#include "backend/cuda/status.h"

#include <fmt/core.h>

#include "backend/cuda/vendor/platform.h"

namespace onmt::cuda {
namespace {

// Empty for a status that says nothing about the set-up.
std::string setup_problem(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver: {
      int version = 0;
      cudaDriverGetVersion(&version);
      return version == 0 ? no_driver_problem() : old_driver_problem(version);
    }
    case cudaErrorStubLibrary:
      return "the toolkit's stub of libcuda was loaded instead of the driver. Remove the 'stubs' "
             "folder from LD_LIBRARY_PATH";
    case cudaErrorNoDevice:
    case cudaErrorInvalidDevice:
      return "CUDA cannot open the card. Check CUDA_VISIBLE_DEVICES, and that this job was granted "
             "a GPU";
    case cudaErrorDevicesUnavailable:
      return busy_card_problem();
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return "this build has no kernels for the card. Run tools/build, and add the card's "
             "architecture to ONMT_CUDA_ARCHITECTURES if you have set that";
    case cudaErrorSystemNotReady:
      return "the driver's services are not running. Start nvidia-fabricmanager";
    case cudaErrorSystemDriverMismatch:
      return mismatched_driver_problem();
    case cudaErrorCompatNotSupportedOnDevice:
      return "this card cannot use CUDA's forward-compatibility libraries. Remove the 'compat' "
             "folder from LD_LIBRARY_PATH and update the driver";
    default:
      return "";
  }
}

}  // namespace

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  const std::string problem = setup_problem(status);
  if (!problem.empty()) throw DeviceError(problem);
  throw CudaFailure(fmt::format("CUDA failed while {}: {} (error {})", doing,
                                cudaGetErrorString(status), static_cast<int>(status)));
}

std::string no_driver_problem() {
  if (kernel_driver_loaded()) {
    return "the machine has an NVIDIA driver, but this container was started without GPUs. Start "
           "it with 'docker run --gpus all' or 'apptainer exec --nv'";
  }
  return "no NVIDIA driver is installed on this machine. Run on a GPU node (in a container, with "
         "'--gpus all'), or install the driver";
}

std::string old_driver_problem(int supported_cuda_version) {
  return fmt::format(
      "the NVIDIA driver is too old: it supports CUDA {}.{} and this build needs CUDA {}. Update "
      "the driver, or build onmt with an older toolkit",
      supported_cuda_version / 1000, supported_cuda_version % 1000 / 10, CUDART_VERSION / 1000);
}

std::string mismatched_driver_problem() {
  return "the NVIDIA driver's kernel module and libraries differ in version, as they do after an "
         "update. Reboot the machine";
}

std::string busy_card_problem() {
  return "the card is busy: its compute mode admits no further process. Choose another card, or "
         "have the mode changed with 'nvidia-smi -c DEFAULT'";
}

}  // namespace onmt::cuda

#pragma once

#include <memory>

#include "onmt/backend/cuda.h"
#include "support/emulator/host/virtual_gpu.h"

namespace onmt {

// A back end on the first card of a fresh virtual machine.
inline std::unique_ptr<GpuBackend> open_virtual_card(const emulator::Settings& settings,
                                                     const CudaOptions& options = {}) {
  emulator::reset(settings);
  return make_cuda_backend(options);
}

}  // namespace onmt

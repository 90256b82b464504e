// What the parts of a back end share, and the lock that all back ends on one card share.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <functional>
#include <mutex>
#include <shared_mutex>

#include "onmt/backend/backend.h"

namespace onmt::cuda {

class DeviceMemory;
class Recorder;

// What a part uses of the back end that owns it.
struct Card {
  Backend& backend;
  DeviceMemory& memory;
  Recorder& recorder;
  int arch;
  cudaStream_t stream;
  std::function<void*(std::size_t)> scratch;
};

// The lock of the current card. Freeing memory and destroying a library's handle wait for the whole
// card, which invalidates a capture that is under way on it in any thread. So captures share this
// lock, and such calls hold it alone.
inline std::shared_mutex& capture_lock() {
  static std::array<std::shared_mutex, 64> locks;
  int device = 0;
  cudaGetDevice(&device);
  return locks[device % locks.size()];
}

}  // namespace onmt::cuda

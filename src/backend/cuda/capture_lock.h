// Keeps the back ends that share a card from invalidating each other's stream captures.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <mutex>
#include <shared_mutex>

namespace onmt::cuda {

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

#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <vector>

// Where the two halves of the virtual GPU meet. Under g++, a kernel launch becomes a KernelLaunch
// that the host half queues on a stream and later hands back to `run_grid`.
namespace onmt::emulator {

struct KernelLaunch {
  const char* name = "";  // of the launching function, for messages
  dim3 blocks;
  int threads = 0;               // per block
  std::size_t shared_bytes = 0;  // dynamic shared memory
  // Every pointer in the arguments, those within structs included, that is not null.
  std::vector<const void*> pointers;
  std::function<void()> thread_body;  // holds a copy of the arguments; may be run many times
};

enum class ThreadOrder : unsigned char { kForward, kReverse };

// Is told of every 16-byte access to global memory.
using AccessObserver = void (*)(const void* address, bool is_store);

struct GridOptions {
  int architecture = 90;                      // 75 for sm_75, and so on
  ThreadOrder order = ThreadOrder::kForward;  // of blocks, warps and lanes
  AccessObserver observer = nullptr;
};

// A kernel broke a rule of the hardware: a divergent barrier, a misaligned access, ...
class KernelFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Defined by the host half. It checks the geometry and the pointers, then queues or captures the
// launch. Like the real runtime it reports a failure through cudaGetLastError.
void enqueue_kernel(KernelLaunch launch, cudaStream_t stream);

// cudaSuccess, or the error with which a card of that architecture refuses the launch.
cudaError_t check_geometry(const KernelLaunch& launch, int architecture);

// Runs every thread of the grid on the calling thread; several threads may do so at once.
// Throws KernelFault.
void run_grid(const KernelLaunch& launch, const GridOptions& options);

}  // namespace onmt::emulator

#pragma once

#include <cstddef>

#include "support/emulator/device/launch.h"

// What a thread of a running kernel can ask of the virtual GPU.
namespace onmt::emulator {

inline constexpr int kLanes = 32;

// What launches are sized for. With so few, small tests go several times round a grid's loops.
inline int multiprocessors = 1;
// What launchers choose kernels by. The host half sets it.
inline int card_architecture = 90;

struct CallSite {
  const char* file;
  int line;

  static CallSite here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

struct RunningThread {
  int index = 0;
  int block_threads = 0;
  uint3 block = {};
  dim3 blocks;
  int architecture = 0;
  void* shared = nullptr;
  std::size_t shared_bytes = 0;
  AccessObserver observer = nullptr;
};

// The scheduler rewrites it at every switch between threads.
extern thread_local constinit RunningThread running;

// Ends the grid with a KernelFault.
[[noreturn]] void fault(const char* what, CallSite site);

// Waits for the whole block, which must come to the same call.
void block_barrier(CallSite site);

// Waits for the whole warp, which must come to the same call with the same instruction. That then
// runs once, on the operands of all lanes.
using WarpInstruction = void (*)(void* const* operands);
void warp_instruction(WarpInstruction instruction, void* operands, CallSite site);

}  // namespace onmt::emulator

// Tests' controls for the virtual GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>

#include "support/emulator/device/launch.h"

// Programs set the same through ONMT_VGPU_* variables.
namespace onmt::emulator {

// Ways in which a machine can be broken, spelt in ONMT_VGPU_FAULTS as in settings.cpp.
enum class Fault : std::uint8_t {
  kNoDriver,
  kContainer,  // the kernel module is loaded, but none of the driver's libraries is there
  kOldDriver,
  kStubDriver,
  kMismatchedDriver,
  kNoNvml,
  kNoCublasLt,
  kNoNccl,
  kExclusive,  // another process holds the first card in exclusive mode
  kFull,       // another process fills the first card
  kNoCapture,
  kNoEpilogues,
  kNoTensorCores,
  kStuckCard,  // the last card stops after its first all-reduce, until that is aborted
  kWrongSum,
  kWrongGemm,      // every GEMM leaves out the last 8 of K
  kWrongReplay,    // from its second launch on, a graph leaves out its second half
  kHiddenMemory,   // NVML does not tell how much memory a card has
  kSlowNcclStart,  // it takes two seconds
  kSlowEpilogues,  // in the made-up timings, they lose to separate kernels
};

struct Settings {
  int devices = 1;
  int architecture = 80;
  std::size_t memory_bytes = 0;  // per card; 0 is that of a T4, an A100 or an H100
  // The reverse order also runs other streams before the one that is waited for, and poisons new
  // memory with huge numbers rather than NaN, which fmaxf would swallow.
  ThreadOrder order = ThreadOrder::kForward;
  std::set<Fault> faults;
  // The kernel of this name swaps the halves of every 16 bytes that it stores. In
  // ONMT_VGPU_FAULTS it is wrong_kernel=NAME.
  std::string wrong_kernel;

  static Settings from_environment();
};

// The fields of ONMT_VGPU_TRACE.
struct Counters {
  std::uint64_t contexts = 0;
  std::uint64_t peak_bytes = 0;
  std::uint64_t kernel_launches = 0;
  std::uint64_t graph_launches = 0;
  std::uint64_t host_syncs = 0;
  std::uint64_t gemms = 0;
  std::uint64_t gemms_half = 0;
  std::uint64_t gemms_unaligned = 0;
};

// Replaces the machine by a fresh one. Nothing made on the old one may be used again.
void reset(const Settings& settings);

// `gpuid` is the physical card, from 1.
Counters counters(int gpuid);

// Why the latest call was refused, or work failed. It is also printed.
std::string last_complaint();

}  // namespace onmt::emulator

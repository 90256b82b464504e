// What the CUDA back end keeps of a card's memory for itself, beside context_allowance.
#pragma once

#include <cstddef>

namespace onmt {

// Recorded graphs get up to one part in this many.
inline constexpr std::size_t kGraphShare = 32;

// cuBLASLt's workspace under a -gpu_memory of `limit` bytes, or 0 for none. 32 MiB is NVIDIA's
// advice for Hopper, and earlier cards need as much to split a weight's gradient along K. Under a
// small limit those make do with the 4 MiB that NVIDIA advises for them.
constexpr std::size_t gemm_workspace_bytes(int arch, std::size_t limit) {
  const bool scarce = arch < 90 && limit > 0 && limit < std::size_t{4} << 30;
  return std::size_t{scarce ? 4U : 32U} << 20;
}

// On each of several cards: an estimate of NCCL's own buffers and code, and room for gradients in
// 16 bits. Messages of that size are limited by bandwidth rather than latency.
inline constexpr std::size_t kNcclBytes = std::size_t{512} << 20;
inline constexpr std::size_t kWireBytes = std::size_t{32} << 20;

}  // namespace onmt

// What the CUDA back end keeps of a card's memory for itself, beside context_allowance.
#pragma once

#include <cstddef>

namespace onmt {

// Recorded graphs get up to one part in this many.
inline constexpr std::size_t kGraphShare = 32;
inline constexpr std::size_t kGemmWorkspaceBytes = std::size_t{32} << 20;

// On each of several cards: an estimate of NCCL's own buffers and code, and room for gradients in
// 16 bits. Messages of that size are limited by bandwidth rather than latency.
inline constexpr std::size_t kNcclBytes = std::size_t{512} << 20;
inline constexpr std::size_t kWireBytes = std::size_t{32} << 20;

}  // namespace onmt

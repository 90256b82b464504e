#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/portable.cuh"
#include "support/emulator/device/argument_pointers.h"
#include "support/emulator/device/block.h"
#include "support/emulator/device/launch.h"
#include "support/emulator/device/matrix_instructions.h"

// The g++ side of kernels/portable.cuh, which documents these functions.

#define ONMT_DEVICE inline
#define ONMT_KERNEL(threads, blocks) void

namespace onmt::kernels {

using emulator::CallSite;
using std::isfinite;
using std::max;
using std::min;

template <typename... Params>
void launch(const char* name, void (*kernel)(Params...), const Geometry& geometry,
            cudaStream_t stream, const std::type_identity_t<Params>&... args) {
  if (geometry.blocks.x == 0 || geometry.blocks.y == 0) return;
  emulator::KernelLaunch queued = {name, geometry.blocks, geometry.threads, geometry.shared_bytes};
  (emulator::collect_pointers(args, queued.pointers), ...);
  queued.thread_body = [kernel, args...] { kernel(args...); };
  emulator::enqueue_kernel(std::move(queued), stream);
}

inline int multiprocessors() {
  return emulator::multiprocessors;
}

inline int architecture() {
  return emulator::card_architecture;
}

inline int thread_index() {
  return emulator::running.index;
}
inline int block_threads() {
  return emulator::running.block_threads;
}
inline uint3 block_index() {
  return emulator::running.block;
}
inline dim3 grid_blocks() {
  return emulator::running.blocks;
}

template <typename Layout>
Layout& shared_memory(CallSite site = CallSite::here()) {
  if (sizeof(Layout) > emulator::running.shared_bytes) {
    emulator::fault("more shared memory is used than was launched with", site);
  }
  return *static_cast<Layout*>(emulator::running.shared);
}

inline void sync_block(CallSite site = CallSite::here()) {
  emulator::block_barrier(site);
}
inline void sync_warp(CallSite site = CallSite::here()) {
  emulator::warp_instruction([](void* const*) {}, nullptr, site);
}

inline int uniform_warp_index(CallSite site = CallSite::here()) {
  sync_warp(site);
  return thread_index() / kWarpSize;
}

template <typename T>
T shuffle_xor(T value, int mask, CallSite site = CallSite::here()) {
  struct Operands {
    T sent, received;
    int mask;
  } own = {value, value, mask};
  if (mask < 0 || mask >= kWarpSize) emulator::fault("a shuffle reaches outside the warp", site);
  const auto exchange = [](void* const* lanes) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      auto& receiver = *static_cast<Operands*>(lanes[lane]);
      receiver.received = static_cast<const Operands*>(lanes[lane ^ receiver.mask])->sent;
    }
  };
  emulator::warp_instruction(exchange, &own, site);
  return own.received;
}

inline void add_to_shared(std::uint32_t* word, std::uint32_t value) {
  *word += value;
}

inline void note_wide_access(const void* address, bool is_store, CallSite site) {
  if (std::bit_cast<std::uintptr_t>(address) % sizeof(Words4) != 0) {
    emulator::fault("a 16-byte access is misaligned", site);
  }
  if (emulator::running.observer != nullptr) emulator::running.observer(address, is_store);
}
inline Words4 load16(const void* address, CallSite site = CallSite::here()) {
  note_wide_access(address, false, site);
  return *static_cast<const Words4*>(address);
}
inline void store16(void* address, const Words4& words, CallSite site = CallSite::here()) {
  note_wide_access(address, true, site);
  *static_cast<Words4*>(address) = words;
}

inline std::uint32_t bits_of(float value) {
  return std::bit_cast<std::uint32_t>(value);
}
inline float float_of(std::uint32_t bits) {
  return std::bit_cast<float>(bits);
}

template <DType kType>
float2 unpack_pair(std::uint32_t pair) {
  float values[2];
  to_floats(&pair, kType, values, 2);
  return {values[0], values[1]};
}

template <DType kType>
std::uint32_t pack_pair(float first, float second) {
  const float values[2] = {first, second};
  std::uint32_t pair = 0;
  from_floats(values, &pair, kType, 2);
  return pair;
}

inline float fast_exp2(float exponent) {
  return exponent < -126 ? 0.0F : std::exp2(exponent);
}
inline float fast_reciprocal(float value) {
  return 1 / value;
}
inline float fast_inverse_root(float value) {
  return 1 / std::sqrt(value);
}
inline float2 unit_circle(float turns) {
  const double angle = 2 * M_PI * turns;
  return {static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))};
}

inline std::uint32_t transpose_8x8(std::uint32_t matrix, CallSite site = CallSite::here()) {
  if (emulator::running.architecture < 75) emulator::fault("movmatrix needs sm_75", site);
  emulator::warp_instruction(emulator::movmatrix_trans, &matrix, site);
  return matrix;
}

template <DType kType>
void mma_16x8x16(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2],
                 CallSite site = CallSite::here()) {
  if (emulator::running.architecture >= 80) {
    emulator::MmaOperands operands = {kType, c, a, b};
    emulator::warp_instruction(emulator::mma_m16n8k16, &operands, site);
    return;
  }
  if (emulator::running.architecture < 75) emulator::fault("this mma needs sm_75", site);
  if (kType == DType::kBF16) emulator::fault("bf16 on Tensor Cores needs sm_80", site);
  for (std::size_t step = 0; step < 2; ++step) {
    emulator::MmaOperands operands = {kType, c, &a[2 * step], &b[step]};
    emulator::warp_instruction(emulator::mma_m16n8k8, &operands, site);
  }
}

}  // namespace onmt::kernels

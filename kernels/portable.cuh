// The CUDA intrinsics that the kernels use, each with a twin on the virtual GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "onmt/base/dtype.h"

// Every difference between nvcc and the virtual GPU, which compiles the same kernels with g++.
// No other kernel source holds inline PTX, a launch or a conditional on the compiler.
namespace onmt::kernels {

inline constexpr int kWarpSize = 32;

// Shared memory is always dynamic and at most 48 KiB, which every card grants without being asked.
struct Geometry {
  dim3 blocks;
  int threads = 0;
  std::size_t shared_bytes = 0;
};

struct alignas(16) Words4 {
  std::uint32_t word[4];
};

}  // namespace onmt::kernels

#ifndef __CUDACC__
#include "support/emulator/device/twins.h"
#else

#define ONMT_DEVICE __device__ __forceinline__
// The compiler leaves registers for `blocks` blocks of `threads` threads on one multiprocessor,
// which holds at least 1,536 threads, or 1,024 on sm_75.
#if __CUDA_ARCH__ >= 800
#define ONMT_KERNEL(threads, blocks) __global__ void __launch_bounds__(threads, blocks)
#else
#define ONMT_KERNEL(threads, blocks)         \
  __global__ void __launch_bounds__(threads, \
                                    (threads) * (blocks) > 1024 ? 1024 / (threads) : (blocks))
#endif

namespace onmt::kernels {

// An empty grid is no error and launches nothing.
template <typename... Params>
void launch(const char* /*name*/, void (*kernel)(Params...), const Geometry& geometry,
            cudaStream_t stream, const std::type_identity_t<Params>&... args) {
  if (geometry.blocks.x == 0 || geometry.blocks.y == 0) return;
  // clang-format off
  kernel<<<geometry.blocks, geometry.threads, geometry.shared_bytes, stream>>>(args...);
  // clang-format on
}

// Of the current card. A failure shows in cudaGetLastError.
inline int card_attribute(cudaDeviceAttr name) {
  int device = 0;
  int value = 1;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&value, name, device);
  return value;
}
inline int multiprocessors() {
  return card_attribute(cudaDevAttrMultiProcessorCount);
}
// 75 for sm_75.
inline int architecture() {
  return 10 * card_attribute(cudaDevAttrComputeCapabilityMajor) +
         card_attribute(cudaDevAttrComputeCapabilityMinor);
}

ONMT_DEVICE int thread_index() {
  return static_cast<int>(threadIdx.x);
}
// The shuffle tells the compiler that the lanes agree, which frees their registers of whatever is
// derived from it. All 32 lanes must call it.
ONMT_DEVICE int uniform_warp_index() {
  return __shfl_sync(0xFFFFFFFFU, thread_index() / kWarpSize, 0);
}
ONMT_DEVICE int block_threads() {
  return static_cast<int>(blockDim.x);
}
ONMT_DEVICE uint3 block_index() {
  return blockIdx;
}
ONMT_DEVICE dim3 grid_blocks() {
  return gridDim;
}

template <typename Layout>
ONMT_DEVICE Layout& shared_memory() {
  extern __shared__ Words4 dynamic_shared[];
  return *reinterpret_cast<Layout*>(dynamic_shared);
}

ONMT_DEVICE void sync_block() {
  __syncthreads();
}
ONMT_DEVICE void sync_warp() {
  __syncwarp();
}

// The value of lane `lane ^ mask`. All 32 lanes must call it.
template <typename T>
ONMT_DEVICE T shuffle_xor(T value, int mask) {
  static_assert(sizeof(T) % 4 == 0);
  std::uint32_t words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (std::uint32_t& word : words) word = __shfl_xor_sync(0xFFFFFFFFU, word, mask);
  memcpy(&value, words, sizeof(T));
  return value;
}

// The only atomic: integer sums do not depend on their order.
ONMT_DEVICE void add_to_shared(std::uint32_t* word, std::uint32_t value) {
  atomicAdd(word, value);
}

// Global memory only.
ONMT_DEVICE Words4 load16(const void* address) {
  __builtin_assume(__isGlobal(address));
  const uint4 words = *static_cast<const uint4*>(address);
  return {{words.x, words.y, words.z, words.w}};
}
ONMT_DEVICE void store16(void* address, const Words4& words) {
  __builtin_assume(__isGlobal(address));
  *static_cast<uint4*>(address) = {words.word[0], words.word[1], words.word[2], words.word[3]};
}

ONMT_DEVICE std::uint32_t bits_of(float value) {
  return __float_as_uint(value);
}
ONMT_DEVICE float float_of(std::uint32_t bits) {
  return __uint_as_float(bits);
}

// Two 16-bit values in a word, the first in the low half. Packing rounds to nearest even.
template <DType kType>
ONMT_DEVICE float2 unpack_pair(std::uint32_t pair) {
  if constexpr (kType == DType::kBF16) {
    return {float_of(pair << 16), float_of(pair & 0xFFFF0000U)};
  } else {
    float2 values;
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2;"
        " cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(values.x), "=f"(values.y)
        : "r"(pair));
    return values;
  }
}

template <DType kType>
ONMT_DEVICE std::uint32_t pack_pair(float first, float second) {
  std::uint32_t pair = 0;
#if __CUDA_ARCH__ >= 800
  // The instruction puts its first source in the high half.
  if constexpr (kType == DType::kBF16) {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  }
#else
  if constexpr (kType == DType::kBF16) {
    const auto rounded = [](float value) {
      const std::uint32_t bits = bits_of(value);
      return isnan(value) ? 0x7FFFU : (bits + 0x7FFFU + (bits >> 16 & 1)) >> 16;
    };
    pair = rounded(first) | rounded(second) << 16;
  } else {
    asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2;"
        " mov.b32 %0, {low, high}; }"
        : "=r"(pair)
        : "f"(first), "f"(second));
  }
#endif
  return pair;
}

// Within 2 units in the last place; results below 2^-126 become zero.
ONMT_DEVICE float fast_exp2(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}
ONMT_DEVICE float fast_reciprocal(float value) {
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(value));
  return reciprocal;
}
ONMT_DEVICE float fast_inverse_root(float value) {
  return rsqrtf(value);
}
// {cos, sin} of 2 pi * turns.
ONMT_DEVICE float2 unit_circle(float turns) {
  float2 point;
  sincospif(2 * turns, &point.y, &point.x);
  return point;
}

// Warp-wide matrix instructions, from sm_75 on. With g = lane / 4 and t = lane % 4, a word holds
// columns 2t and 2t + 1 of row g of an 8 x 8 matrix.
ONMT_DEVICE std::uint32_t transpose_8x8(std::uint32_t matrix) {
  std::uint32_t transposed = matrix;
#if __CUDA_ARCH__ >= 750
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(transposed) : "r"(matrix));
#else
  __trap();
#endif
  return transposed;
}

// c [16, 8] += a [16, 16] b^T, with b [8, 16]. The words of `a` are its top-left, bottom-left,
// top-right and bottom-right quarters, and those of `b` its halves. `c` holds columns 2t and
// 2t + 1 of row g, then of row g + 8. sm_75 takes two steps of depth 8, and has no bf16.
template <DType kType>
ONMT_DEVICE void mma_16x8x16(float (&c)[4], const std::uint32_t (&a)[4],
                             const std::uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kType == DType::kBF16) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  } else {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
#elif __CUDA_ARCH__ >= 750
  if constexpr (kType == DType::kBF16) {
    __trap();
  } else {
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
          " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[2 * step]), "r"(a[2 * step + 1]), "r"(b[step]));
    }
  }
#else
  __trap();
#endif
}

}  // namespace onmt::kernels
#endif

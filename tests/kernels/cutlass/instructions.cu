// Each piece of our inline PTX, and the same thing in NVIDIA's words with kTheirs. Both must
// compile to the same machine code, which a swap of operands would change.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cute/arch/copy_sm75.hpp>
#include <cute/arch/mma_sm75.hpp>
#include <cute/arch/mma_sm80.hpp>

#include "kernels/portable.cuh"

using onmt::DType;
namespace ours = onmt::kernels;

struct Lane {
  float c[4];
  std::uint32_t a[4], b[2];
};

template <bool kTheirs, DType kType, typename Atom>
__device__ void multiply(Lane* lanes) {
  Lane own = lanes[threadIdx.x];
  auto& [c, a, b] = own;
  if constexpr (!kTheirs) {
    ours::mma_16x8x16<kType>(c, a, b);
  } else if constexpr (std::is_same_v<Atom, cute::SM75_16x8x8_F32F16F16F32_TN>) {
    Atom::fma(c[0], c[1], c[2], c[3], a[0], a[1], b[0], c[0], c[1], c[2], c[3]);
    Atom::fma(c[0], c[1], c[2], c[3], a[2], a[3], b[1], c[0], c[1], c[2], c[3]);
  } else {
    Atom::fma(c[0], c[1], c[2], c[3], a[0], a[1], a[2], a[3], b[0], b[1], c[0], c[1], c[2], c[3]);
  }
  for (int i = 0; i < 4; ++i) lanes[threadIdx.x].c[i] = c[i];
}

template <bool kTheirs, DType kType, typename Pair>
__device__ void pack(Lane* lanes) {
  Lane& own = lanes[threadIdx.x];
  if constexpr (!kTheirs) {
    own.a[0] = ours::pack_pair<kType>(own.c[0], own.c[1]);
  } else if constexpr (kType == DType::kF16) {
    own.a[0] = __builtin_bit_cast(std::uint32_t, Pair(__floats2half2_rn(own.c[0], own.c[1])));
  } else {
    own.a[0] = __builtin_bit_cast(std::uint32_t, Pair(__floats2bfloat162_rn(own.c[0], own.c[1])));
  }
}

template <bool kTheirs>
__global__ void multiply_half(Lane* lanes) {
#if __CUDA_ARCH__ >= 800
  multiply<kTheirs, DType::kF16, cute::SM80_16x8x16_F32F16F16F32_TN>(lanes);
#else
  multiply<kTheirs, DType::kF16, cute::SM75_16x8x8_F32F16F16F32_TN>(lanes);
#endif
}

template <bool kTheirs>
__global__ void multiply_bf16(Lane* lanes) {
#if __CUDA_ARCH__ >= 800
  multiply<kTheirs, DType::kBF16, cute::SM80_16x8x16_F32BF16BF16F32_TN>(lanes);
#endif
}

template <bool kTheirs>
__global__ void pack_half(Lane* lanes) {
  pack<kTheirs, DType::kF16, __half2_raw>(lanes);
}

template <bool kTheirs>
__global__ void pack_bf16(Lane* lanes) {
#if __CUDA_ARCH__ >= 800
  pack<kTheirs, DType::kBF16, __nv_bfloat162_raw>(lanes);
#endif
}

template <bool kTheirs>
__global__ void unpack_half(Lane* lanes) {
  Lane& own = lanes[threadIdx.x];
  const std::uint32_t word = own.a[0];
  const float2 pair = kTheirs ? __half22float2(reinterpret_cast<const __half2&>(word))
                              : ours::unpack_pair<DType::kF16>(word);
  own.c[0] = pair.x;
  own.c[1] = pair.y;
}

template <bool kTheirs>
__global__ void transpose(std::uint32_t* words) {
  if constexpr (!kTheirs) {
    words[threadIdx.x] = ours::transpose_8x8(words[threadIdx.x]);
  } else {
    cute::SM75_U32x1_MOVM_T::copy(words[threadIdx.x], words[threadIdx.x]);
  }
}

#define ONMT_BOTH(kernel, ...)                         \
  template __global__ void kernel<false>(__VA_ARGS__); \
  template __global__ void kernel<true>(__VA_ARGS__)

ONMT_BOTH(multiply_half, Lane*);
ONMT_BOTH(multiply_bf16, Lane*);
ONMT_BOTH(pack_half, Lane*);
ONMT_BOTH(pack_bf16, Lane*);
ONMT_BOTH(unpack_half, Lane*);
ONMT_BOTH(transpose, std::uint32_t*);
